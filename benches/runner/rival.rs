//! A peer that gets the same inputs as we do, so that its error bounds ours.

use crate::peers::{self, Peer};
use crate::timing::{GpuTimer, gpu};
use crate::{Result, data};
use half::bf16;
use ptx_runtime::Buffer;

/// The most that our root-mean-square error may be, as a multiple of the rival's.
const RATIO: f64 = 1.5;

/// Some elements of a result, and their exact values.
pub struct Exact {
    pub indices: Vec<usize>,
    pub values: Vec<f64>,
}

impl Exact {
    fn pick(&self, result: &Buffer<bf16>) -> Result<Vec<bf16>> {
        let all = result.to_vec()?;
        Ok(self.indices.iter().map(|&at| all[at]).collect())
    }

    fn rms_error(&self, picked: &[bf16]) -> f64 {
        let squares = picked.iter().zip(&self.values).map(|(a, b)| (a.to_f64() - b).powi(2));
        (squares.sum::<f64>() / picked.len() as f64).sqrt()
    }
}

pub type Job<'a> = Box<dyn FnMut(&mut Buffer<bf16>) -> Result<()> + 'a>;

pub enum Rival<'a> {
    /// cuBLAS, which writes a result like ours.
    Cublas(Job<'a>),
    /// A peer as for [`peers::torch`]. Its source makes input `i` with `shared(i, dtype, *shape)`, which
    /// repeats the bytes of `periods[i]`.
    Torch { name: &'static str, periods: Vec<&'a [u8]>, source: String },
}

impl<'a> Rival<'a> {
    /// Fails if our result is too much further from the exact one. Gives the peer, unless it is missing.
    pub fn compare(
        self,
        timer: &'a GpuTimer,
        ours: &Buffer<bf16>,
        exact: &Exact,
    ) -> Result<Option<Peer<'a>>> {
        let (peer, theirs) = match self {
            Self::Cublas(mut job) => {
                let mut result = data::repeated(&gpu()?, &[bf16::NAN], ours.len())?;
                job(&mut result)?;
                let theirs = exact.pick(&result)?;
                (("cublas", timer.round(move || job(&mut result))), theirs)
            }
            Self::Torch { name, periods, source } => {
                let folder = tempfile::tempdir()?;
                let (path, indices) = (folder.path(), &exact.indices);
                for (index, period) in periods.iter().enumerate() {
                    std::fs::write(path.join(index.to_string()), period)?;
                }
                let source = format!("folder, picked = {path:?}, {indices:?}\n{source}");
                let Some(mut peer) = peers::torch(name, &source) else { return Ok(None) };
                (peer.1)()?;
                (peer, bytemuck::pod_collect_to_vec(&std::fs::read(path.join("picked"))?))
            }
        };
        let [ours, theirs] = [exact.pick(ours)?, theirs].map(|picked| exact.rms_error(&picked));
        let name = peer.0;
        eprintln!("note: the root-mean-square error is {ours:.3e}, and {theirs:.3e} with `{name}`");
        // A rival that computes something else would let any error pass.
        if !theirs.is_finite()
            || theirs > 0.05 * exact.rms_error(&vec![bf16::ZERO; exact.values.len()])
        {
            return Err(format!("`{name}` does not compute the same result").into());
        }
        if ours.is_nan() || ours > RATIO * theirs {
            return Err(format!("the error is more than {RATIO} times that of `{name}`").into());
        }
        Ok(Some(peer))
    }
}
