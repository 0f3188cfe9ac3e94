//! Adds up the sums of a cluster whose blocks each took a part of K. Each block gets some of the
//! columns from all of them, and adds those in the order of their ranks.

use ptx_dsl::prelude::*;

/// Four sums travel together.
#[device]
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Parcel {
    sums: [f32; 4],
}

/// Where sums arrive: for each sender and each of a thread's parcels, one for every thread.
#[device]
pub struct Inbox<'a> {
    parcels: &'a mut [Parcel],
    landed: Mbarriers,
}

#[device]
impl Inbox<'_> {
    /// All threads of the cluster call this. A cluster of one block gets an empty one.
    pub fn new(#[comptime] sums: usize, #[comptime] split: usize) -> Self {
        let (count, landed) =
            (if split > 1 { sums / 4 } else { 0 }, Mbarriers::new(split.min(2) - 1));
        if split > 1 {
            if thread_index() == 0 {
                landed[0].init(1);
                landed[0].arrive_expect_tx(count * size_of::<Parcel>());
                fence::mbarrier_init();
            }
            sync_threads();
            cluster::arrive_relaxed();
            cluster::wait();
        }
        Self { parcels: shared_slice::<Parcel>(count), landed }
    }

    /// This block's columns of the total. It can be called once. No block can exit under a sender,
    /// because each waits for all that is sent to it.
    pub fn total(&mut self, workers: Role, sums: WarpgroupTile<f32>) -> WarpgroupTile<f32> {
        let shape = [sums.shape()[0], sums.shape()[1] / cluster::size()];
        let count = sums.words().len() / cluster::size() / 4;
        let slot = |sender: usize, parcel: usize| {
            (sender * count + parcel) * workers.threads() + workers.thread_index()
        };
        #[unroll]
        for owner in 0..cluster::size() {
            let words = sums.part(shape, [0, owner]).words();
            #[unroll]
            for index in 0..count {
                let parcel = Parcel { sums: std::array::from_fn(|k| words[4 * index + k]) };
                let place = &mut self.parcels[slot(cluster::rank(), index)];
                cluster::send(place, parcel, owner, self.landed[0]);
            }
        }
        self.landed[0].wait_parity(0);
        let totals = Registers::from_fn(count, |index| {
            let mut total = self.parcels[slot(0, index)].sums;
            #[unroll]
            for sender in 1..cluster::size() {
                let more = self.parcels[slot(sender, index)].sums;
                total = std::array::from_fn(|k| total[k] + more[k]);
            }
            total
        });
        WarpgroupTile::from_words(shape, Registers::from_fn(4 * count, |k| totals[k / 4][k % 4]))
    }
}
