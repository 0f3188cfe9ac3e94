//! mbarrier objects. Their state lives beside shared memory, not in it, as it is opaque.

use rustc_hash::FxHashMap;

use crate::memory::Place;
use crate::report::Fault;
use crate::seed::Seed;

const COUNT_BITS: u32 = 20;
/// The largest arrival count, and the largest magnitude of the transaction count.
const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

#[derive(Clone, Copy)]
struct State {
    address: u64,
    /// How many phases it has completed.
    phase: u64,
    /// Arrivals that each phase needs, and that this one still needs.
    expected_arrivals: u32,
    missing_arrivals: u32,
    /// In this phase.
    expected_bytes: u64,
    delivered_bytes: u64,
}

/// The mbarriers of a cluster, by shared address.
pub(crate) struct Mbarriers {
    objects: FxHashMap<u64, Mbarrier>,
    seed: Seed,
}

impl Mbarriers {
    pub fn new(seed: Seed) -> Self {
        Self { objects: FxHashMap::default(), seed }
    }

    pub fn init(&mut self, address: u64, count: u32) -> Result<(), Fault> {
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(misuse(address, format!("is given count {count}, not 1 to {MAX_COUNT}")));
        }
        let state = State {
            address,
            phase: 0,
            expected_arrivals: count,
            missing_arrivals: count,
            expected_bytes: 0,
            delivered_bytes: 0,
        };
        let object = Mbarrier {
            state,
            seed: self.seed,
            promised_arrivals: 0,
            is_awaited: false,
            has_left_agents: false,
        };
        self.objects.insert(address, object);
        Ok(())
    }

    pub fn remove(&mut self, address: u64) -> Option<Mbarrier> {
        self.objects.remove(&address)
    }

    pub fn get(&mut self, address: u64) -> Result<&mut Mbarrier, Fault> {
        self.objects.get_mut(&address).ok_or_else(|| uninitialised(address))
    }

    pub fn find(&self, address: u64) -> Option<&Mbarrier> {
        self.objects.get(&address)
    }

    /// The address of the mbarrier in a block that gave a value as its token, if one did.
    pub fn issuer_of(&self, value: u64, rank: usize) -> Option<u64> {
        let token = Token::unseal(value, self.seed);
        let state =
            self.find(Place::shared(u64::from(token.object) * 8).in_block(rank).address)?.state;
        (u64::from(token.phase) <= state.phase).then_some(state.address)
    }

    /// The pending count recorded in a token from `arrive.noComplete`.
    pub fn pending_count(&self, token: u64) -> Result<u32, Fault> {
        let token = Token::unseal(token, self.seed);
        token.pending.ok_or_else(|| {
            let problem =
                "`mbarrier.pending_count` needs a token from `arrive.noComplete`".to_owned();
            Fault::ForeignToken { address: None, problem }
        })
    }
}

/// The variant of an arrive operation.
#[derive(Clone, Copy)]
pub(crate) struct Arrive {
    pub count: u32,
    /// Also lowers the count of all later phases.
    pub drops: bool,
    /// Promises not to end the phase.
    pub no_complete: bool,
}

pub(crate) struct Mbarrier {
    state: State,
    seed: Seed,
    /// Arrivals that agents in flight will make.
    promised_arrivals: u32,
    /// Whether a wait has failed in this phase.
    is_awaited: bool,
    /// Whether a phase has ended before all the arrivals that were promised in it.
    has_left_agents: bool,
}

impl Mbarrier {
    pub fn address(&self) -> u64 {
        self.state.address
    }

    /// Its current phase, and what that lacks.
    pub fn describe(&self, name: &str) -> String {
        let State { phase, expected_arrivals: count, missing_arrivals: missing, .. } = self.state;
        let (expected, delivered) = (self.state.expected_bytes, self.state.delivered_bytes);
        let arrivals = match count.checked_sub(missing) {
            Some(arrived) => format!("has {arrived} of {count} arrivals"),
            None => format!("lacks {missing} arrivals"),
        };
        let bytes = match expected.checked_sub(delivered) {
            Some(outstanding) => format!("{outstanding} bytes outstanding"),
            None => format!("{} bytes too many", delivered - expected),
        };
        let totals = match expected + delivered {
            0 => String::new(),
            _ => format!(" ({expected} expected, {delivered} delivered)"),
        };
        format!("phase {phase} of the mbarrier {name}, which {arrivals} and {bytes}{totals}")
    }

    pub fn phase(&self) -> u64 {
        self.state.phase
    }

    /// Returns the token of the phase in which it arrived.
    pub fn arrive(&mut self, arrive: Arrive) -> Result<u64, Fault> {
        let Arrive { count, drops, no_complete } = arrive;
        let State { address, phase, missing_arrivals: missing, .. } = self.state;
        if count == 0 || count > missing {
            let problem = format!("gets {count} arrivals in phase {phase}, which lacks {missing}");
            return Err(misuse(address, problem));
        }
        if drops {
            self.state.expected_arrivals = self.state.expected_arrivals.saturating_sub(count);
        }
        self.state.missing_arrivals -= count;
        self.advance_if_complete();
        if no_complete && self.state.phase != phase {
            return Err(misuse(address, format!("completes phase {phase} on `arrive.noComplete`")));
        }
        Ok(Token::new(address, phase, no_complete.then_some(missing)).seal(self.seed))
    }

    /// Notes that an agent will arrive. With `increment`, the phase needs those arrivals as well.
    pub fn promise_arrivals(&mut self, count: u32, increment: bool) -> Result<(), Fault> {
        self.promised_arrivals += count;
        self.state.missing_arrivals += if increment { count } else { 0 };
        if self.state.missing_arrivals > MAX_COUNT {
            let problem = format!("has more than {MAX_COUNT} pending arrivals");
            return Err(misuse(self.state.address, problem));
        }
        Ok(())
    }

    pub fn keep_promise(&mut self) -> Result<(), Fault> {
        self.promised_arrivals -= 1;
        self.arrive(Arrive { count: 1, drops: false, no_complete: false }).map(drop)
    }

    pub fn expect_bytes(&mut self, bytes: u64) -> Result<(), Fault> {
        self.state.expected_bytes += bytes;
        self.check_bytes()
    }

    pub fn deliver_bytes(&mut self, bytes: u64) -> Result<(), Fault> {
        self.state.delivered_bytes += bytes;
        self.check_bytes()?;
        self.advance_if_complete();
        Ok(())
    }

    /// Whether the latest phase of this parity has completed.
    pub fn test_parity(&mut self, parity: u64) -> Result<bool, Fault> {
        if parity > 1 {
            let problem = format!("is waited on with parity {parity}, which is neither 0 nor 1");
            return Err(misuse(self.state.address, problem));
        }
        Ok(self.answer(self.state.phase & 1 != parity))
    }

    /// Whether the phase that the token names has completed.
    pub fn test_token(&mut self, token: u64) -> Result<bool, Fault> {
        let State { address, phase, .. } = self.state;
        let token = Token::unseal(token, self.seed);
        let names = |phase| Token::new(address, phase, token.pending) == token;
        if !names(phase) && !names(phase.wrapping_sub(1)) {
            let problem = format!(
                "is in phase {phase}, and is waited on with a value that is not its token for \
                 this phase or the one before"
            );
            return Err(Fault::ForeignToken { address: Some(address), problem });
        }
        Ok(self.answer(!names(phase)))
    }

    /// Whether a thread waits for this phase.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    /// Whether the phase needs no further arrival from a thread.
    pub fn lacks_only_agents(&self) -> bool {
        self.state.missing_arrivals <= self.promised_arrivals
    }

    pub fn lacks_only_bytes(&self) -> bool {
        self.state.missing_arrivals == 0
    }

    /// Whether agents will make arrivals that the phase in which they began does not need.
    pub fn is_overbooked(&self) -> bool {
        self.has_left_agents || self.state.missing_arrivals < self.promised_arrivals
    }

    fn answer(&mut self, is_complete: bool) -> bool {
        self.is_awaited |= !is_complete;
        is_complete
    }

    fn check_bytes(&self) -> Result<(), Fault> {
        let State { address, expected_bytes, delivered_bytes, .. } = self.state;
        if expected_bytes.abs_diff(delivered_bytes) <= u64::from(MAX_COUNT) {
            return Ok(());
        }
        let problem = format!(
            "has {expected_bytes} bytes expected and {delivered_bytes} delivered, \
             which may differ by at most {MAX_COUNT}"
        );
        Err(misuse(address, problem))
    }

    fn advance_if_complete(&mut self) {
        let state = &mut self.state;
        if state.missing_arrivals == 0 && state.expected_bytes == state.delivered_bytes {
            state.phase += 1;
            state.missing_arrivals = state.expected_arrivals;
            (state.expected_bytes, state.delivered_bytes) = (0, 0);
            self.is_awaited = false;
            self.has_left_agents |= self.promised_arrivals > 0;
        }
    }
}

/// What an arrive returns. It is enciphered, so that no bit of it gives the phase's parity.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Token {
    /// The low bits of the address, in units of 8 bytes.
    object: u16,
    /// The low bits of the phase.
    phase: u32,
    /// The pending count before an `arrive.noComplete`.
    pending: Option<u32>,
}

impl Token {
    const PHASE_BITS: u32 = 64 - 16 - COUNT_BITS;
    const CIPHER_ROUNDS: u64 = 3;

    fn new(address: u64, phase: u64, pending: Option<u32>) -> Self {
        let phase = (phase % (1 << Self::PHASE_BITS)) as u32;
        Self { object: (address / 8) as u16, phase, pending }
    }

    fn seal(self, seed: Seed) -> u64 {
        let counts = u64::from(self.phase) << COUNT_BITS | u64::from(self.pending.unwrap_or(0));
        let plain = counts << 16 | u64::from(self.object);
        (0..Self::CIPHER_ROUNDS).fold(plain, |bits, _| feistel(bits, seed).rotate_left(32))
    }

    fn unseal(sealed: u64, seed: Seed) -> Self {
        let plain =
            (0..Self::CIPHER_ROUNDS).fold(sealed, |bits, _| feistel(bits.rotate_left(32), seed));
        let pending = (plain >> 16) as u32 & MAX_COUNT;
        let phase = (plain >> (16 + COUNT_BITS)) as u32;
        Self { object: plain as u16, phase, pending: (pending > 0).then_some(pending) }
    }
}

/// Scrambles the low half by the high half. It is its own inverse.
fn feistel(bits: u64, seed: Seed) -> u64 {
    bits ^ seed.bits(bits >> 32) >> 32
}

fn misuse(address: u64, problem: impl Into<String>) -> Fault {
    Fault::Mbarrier { address, problem: problem.into() }
}

fn uninitialised(address: u64) -> Fault {
    misuse(address, "is not initialised")
}
