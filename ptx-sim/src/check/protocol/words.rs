//! What can be wrong with the use of an mbarrier, and its wording.

use super::ledger::Ledger;
use crate::check::{Reporter, Wording};
use crate::memory::Place;
use crate::stop::Origin;
use crate::{Class, Finding, Location};

#[derive(Clone, Copy)]
pub(super) enum Trouble {
    BeforeInit {
        at: Origin,
        init: Origin,
    },
    InitOfLive {
        init: Origin,
        first: Origin,
    },
    AfterInvalidation {
        at: Origin,
        invalidation: Origin,
    },
    AccessAsData {
        at: Origin,
    },
    Token {
        at: Origin,
    },
    SurplusBytes,
    /// A copy that may signal a phase which has all the bytes that it expects.
    StrayCopy {
        copy: Origin,
        earlier: Option<Origin>,
        bytes: u64,
    },
    SurplusArrivals {
        at: Origin,
    },
    EarlySignal {
        signal: Origin,
        earlier: Option<Origin>,
    },
    LateClaim {
        claim: Origin,
        arrival: Origin,
    },
    /// The waiter does not know that `phase` has ended.
    EarlyWait {
        wait: Origin,
        earlier: Option<Origin>,
        phase: u64,
    },
    MissedPhase {
        wait: Origin,
        arrival: Origin,
    },
    StaleWait {
        wait: Origin,
        load: Origin,
        phase: u64,
    },
    UnobservedLoad {
        load: Origin,
        phase: u64,
    },
}

impl Trouble {
    pub fn class(self) -> Class {
        match self {
            Self::BeforeInit { .. }
            | Self::InitOfLive { .. }
            | Self::AfterInvalidation { .. }
            | Self::AccessAsData { .. } => Class::MbarrierLifetime,
            Self::Token { .. } => Class::MbarrierToken,
            Self::SurplusBytes | Self::StrayCopy { .. } => Class::MbarrierBytes,
            Self::UnobservedLoad { .. } => Class::InFlightAtExit,
            _ => Class::MbarrierPhase,
        }
    }
}

/// A finding about an mbarrier, with the message as the rest of a sentence that begins with it.
struct Draft {
    message: String,
    places: Vec<(Origin, String)>,
    note: &'static str,
    help: &'static str,
}

fn draft<const N: usize>(
    message: impl Into<String>,
    places: [Option<(Origin, &str)>; N],
    note: &'static str,
    help: &'static str,
) -> Draft {
    let places =
        places.into_iter().flatten().map(|(origin, deed)| (origin, deed.to_owned())).collect();
    Draft { message: message.into(), places, note, help }
}

const PARITY: &str = "a parity tells only the current phase from the one before";

fn lifetime(ledger: &Ledger, trouble: Trouble) -> Option<Draft> {
    Some(match trouble {
        Trouble::BeforeInit { at, init } => draft(
            "is used with no order after its initialisation",
            [Some((at, "uses it")), Some((init, "initialises it"))],
            "an `init` that comes late wipes out what was done before it",
            "let one thread run `init`, then call `sync_threads()` (`bar.sync`) before any other uses it",
        ),
        Trouble::InitOfLive { init, first } => draft(
            "is initialised while it is live",
            [Some((init, "initialises it again")), Some((first, "initialises it"))],
            "PTX leaves that undefined",
            "call `invalidate` (`mbarrier.inval`) first",
        ),
        Trouble::AfterInvalidation { at, invalidation } => draft(
            "can be used after it is invalidated",
            [Some((invalidation, "invalidates it")), Some((at, "uses it"))],
            "nothing orders that use before the invalidation",
            "wait for its copies, and call `sync_threads()` (`bar.sync`), before invalidating it",
        ),
        Trouble::AccessAsData { at } => draft(
            "is accessed as data while it is live",
            [Some((at, "accesses its bytes")), Some((ledger.inits[0].origin, "initialises it"))],
            "its bytes are opaque until `mbarrier.inval`",
            "keep it apart from the data, or invalidate it before its bytes are reused",
        ),
        Trouble::Token { at } => draft(
            "gave a token that the kernel computes with",
            [
                Some((at, "computes with the token")),
                ledger.last_arrival(at).map(|arrival| (arrival, "gets it from this arrival")),
            ],
            "what an arrival returns is opaque: no bit of it is the phase's parity",
            "wait on the token itself, or count the phases and wait on the count's parity",
        ),
        _ => return None,
    })
}

fn phases(ledger: &Ledger, trouble: Trouble) -> Option<Draft> {
    let (number, count) = (ledger.number, ledger.count);
    Some(match trouble {
        Trouble::SurplusArrivals { at } => draft(
            format!("gets more arrivals in phase {number} than its count of {count}"),
            [Some((at, "makes one too many")), Some((ledger.inits[0].origin, "sets the count"))],
            "the phase can end before some of the copies have landed",
            "count one arrival for each thread's `cp.async.mbarrier.arrive.noinc`, and the ordinary ones",
        ),
        Trouble::EarlySignal { signal, earlier } => draft(
            format!(
                "is signalled for phase {number} by a thread that does not know that phase {} has ended",
                number - 1
            ),
            [
                Some((signal, "signals it")),
                earlier.map(|at| (at, "takes part in the phase before")),
            ],
            "under another schedule it counts towards that phase, which then ends too soon",
            "make the count that of the arrivals in one phase, and wait for a phase's end before the next begins",
        ),
        Trouble::LateClaim { claim, arrival } => draft(
            format!("can end phase {number} before it is told what else to wait for"),
            [Some((claim, "adds to what it waits for")), Some((arrival, "makes the last arrival"))],
            "nothing orders that before any of the phase's arrivals",
            "do it before the thread's own arrival; for bytes, use `arrive_expect_tx`",
        ),
        Trouble::EarlyWait { wait, earlier, phase } => draft(
            format!(
                "has a wait that can mistake its phase: the thread does not know that phase {phase} has ended"
            ),
            [Some((wait, "waits on a parity")), earlier.map(|at| (at, "takes part in that phase"))],
            PARITY,
            "wait for every phase in turn, and let no phase end before all have waited for the last",
        ),
        Trouble::MissedPhase { wait, arrival } => draft(
            format!(
                "can end phase {number} before a wait for the phase before has passed, which then misses it"
            ),
            [
                Some((wait, "waits")),
                Some((arrival, "arrives for the next phase, with no order after that")),
            ],
            PARITY,
            "have each waiter signal back, on a second mbarrier or at a barrier, before the next phase",
        ),
        Trouble::StaleWait { wait, load, phase } => draft(
            format!(
                "has a wait that passed again on a phase that it had seen, and none for phase {phase}"
            ),
            [
                Some((wait, "passes a second time")),
                Some((load, "starts the copy that nobody waits for")),
            ],
            "the wait names the wrong parity, so its thread goes on with old data",
            "take stage and parity from one counter that runs on for the whole kernel",
        ),
        _ => return None,
    })
}

fn bytes(ledger: &Ledger, trouble: Trouble) -> Option<Draft> {
    const HELP: &str =
        "expect the sum of the copies' sizes; a TMA box counts whole, also outside its tensor";
    Some(match trouble {
        Trouble::SurplusBytes => {
            let [expected, delivered] = ledger.current.bytes();
            let message = format!(
                "expects {expected} bytes in phase {}, but its copies deliver {delivered}",
                ledger.number
            );
            let note = "the phase ends before all of them have landed, or never";
            Draft { message, places: deeds(ledger), note, help: HELP }
        }
        Trouble::StrayCopy { copy, earlier, bytes } => draft(
            format!(
                "gets a further copy that can signal phase {}, which expects only {bytes} bytes",
                ledger.number - 1
            ),
            [Some((copy, "starts that copy")), earlier.map(|at| (at, "takes part in that phase"))],
            "its thread does not know that the phase has ended",
            HELP,
        ),
        Trouble::UnobservedLoad { load, phase } => draft(
            format!("ends with a bulk load in flight: nobody waits for phase {phase}"),
            [Some((load, "starts it"))],
            "it can write to shared memory that has been given to another block",
            "wait for that phase before the block exits, or leave out the load",
        ),
        _ => return None,
    })
}

/// The copies, expectations and arrivals of the current phase.
fn deeds(ledger: &Ledger) -> Vec<(Origin, String)> {
    let phase = &ledger.current;
    let arrives = |at: &Origin| phase.arrivals.iter().any(|event| event.origin.pc == at.pc);
    let expectation = |&(at, bytes): &(Origin, u64)| match arrives(&at) {
        true => (at, format!("arrives, and expects {bytes} bytes")),
        false => (at, format!("expects {bytes} bytes, but does not arrive")),
    };
    let only_arrives = |at: &Origin| phase.expectations.iter().all(|(other, _)| other.pc != at.pc);
    let arrivals = phase.arrivals.iter().map(|event| event.origin).filter(only_arrives);
    (phase.deliveries.iter().map(|&(at, bytes)| (at, format!("sends {bytes} bytes"))))
        .chain(phase.expectations.iter().map(expectation))
        .chain(arrivals.map(|at| (at, "arrives".to_owned())))
        .collect()
}

impl Wording<'_> {
    pub(super) fn phase(&self, ledger: &Ledger) -> Vec<Location> {
        let init = (ledger.inits[0].origin, format!("sets the count to {}", ledger.count));
        self.locations(&[deeds(ledger), vec![init]].concat())
    }

    /// One for each deed at each instruction.
    fn locations(&self, places: &[(Origin, String)]) -> Vec<Location> {
        let mut groups: Vec<(&String, Vec<Origin>)> = Vec::new();
        for (origin, deed) in places {
            match groups.iter_mut().find(|group| {
                group.0 == deed && (group.1[0].pc, group.1[0].rank()) == (origin.pc, origin.rank())
            }) {
                Some(group) => group.1.push(*origin),
                None => groups.push((deed, vec![*origin])),
            }
        }
        groups
            .iter()
            .map(|(deed, origins)| self.grid.location(self.cluster, origins, deed))
            .collect()
    }

    fn about_mbarrier(&self, address: u64, draft: &Draft) -> Finding {
        let element = self.grid.element(Place::shared(address));
        let message = format!("the mbarrier `{element}` {}", draft.message);
        let finding = self.finding(message, draft.help).about(element).note(draft.note);
        Finding { locations: self.locations(&draft.places), ..finding }
    }
}

impl Reporter<'_> {
    pub(super) fn mbarrier_trouble(&mut self, ledger: &Ledger, trouble: Trouble) {
        let drafts = [lifetime, phases, bytes].into_iter().filter_map(|word| word(ledger, trouble));
        drafts.for_each(|draft| self.add_draft(trouble.class(), ledger.address, &draft));
    }

    pub(super) fn repeated_init(&mut self, address: u64, at: Origin, rival: Origin) {
        let draft = draft(
            "is initialised by several threads, with no order",
            [Some((at, "initialises it")), Some((rival, "initialises it"))],
            "it is an error as soon as one of them can come after a use",
            "let one thread do it",
        );
        self.add_draft(Class::SameValueWrite, address, &draft);
    }

    fn add_draft(&mut self, class: Class, address: u64, draft: &Draft) {
        let pcs = [0, draft.places.len() - 1].map(|index| draft.places[index].0.pc);
        self.add(class, pcs, |words| words.about_mbarrier(address, draft));
    }
}
