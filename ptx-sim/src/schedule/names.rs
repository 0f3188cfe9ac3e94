//! Says which threads and which element of which array a launch means.

use super::Grid;
use crate::lanes;
use crate::memory::{Place, Space};
use crate::program::{Array, names};
use crate::report::numbered;
use crate::stop::Origin;
use crate::{Element, Location, TensorMap};

impl Grid<'_> {
    /// Such as "block 3".
    pub fn block_name(&self, cluster: u64, rank: usize) -> String {
        match (self.block_index(cluster, rank), self.launch.grid) {
            ([x, ..], [_, 1, 1]) => format!("block {x}"),
            (index, _) => format!("block {index:?}"),
        }
    }

    /// A location labelled with its threads and then `deed`, such as "writes it". Of threads in
    /// several blocks, it has those of the first.
    pub fn location(&self, cluster: u64, origins: &[Origin], deed: &str) -> Location {
        let first = *origins.iter().min_by_key(|origin| origin.thread()).expect("some thread");
        let mut threads = Vec::new();
        for at in origins.iter().filter(|origin| origin.rank() == first.rank()) {
            threads.extend(
                lanes::each(at.lanes).map(|lane| lanes::thread_of(at.warp_in_block(), lane)),
            );
        }
        threads.sort_unstable();
        threads.dedup();
        let site = self.site(cluster, first);
        let of_block = match self.launch.grid {
            [1, 1, 1] => String::new(),
            _ => format!(" of {}", self.block_name(cluster, first.rank())),
        };
        let each = if threads.len() > 1 { "each of " } else { "" };
        let label = format!("{each}{}{of_block} {deed}", numbered("thread", &threads));
        Location { site, threads, label }
    }

    /// The element that lies at a place, or that a stray address most likely counts from.
    pub fn element(&self, place: Place) -> Element {
        let is_in_cluster = place.space == Space::Shared && place.rank() < self.ranks;
        let place = if is_in_cluster { place.in_block(0) } else { place };
        let named = self.allocations.named(place.address).map(|(start, name, element_bytes)| {
            Array { name: name.to_owned(), space: Space::Global, start, element_bytes }
        });
        let arguments = Vec::from_iter(self.argument_arrays().into_iter().chain(named));
        let declared = self.kernel.layout.arrays.iter();
        let arrays = declared.chain(&arguments).filter(|array| array.space == place.space);
        let same_allocation = |array: &&Array| {
            place.space != Space::Global
                || self.allocations.nearest(array.start) == self.allocations.nearest(place.address)
        };
        let distance =
            |array: &&Array| (array.start > place.address, array.start.abs_diff(place.address));
        let space = place.space.name();
        match arrays.filter(same_allocation).min_by_key(distance) {
            Some(Array { name, start, element_bytes, .. }) => {
                let element_bytes = (*element_bytes).max(1);
                let offset = place.address.wrapping_sub(*start).cast_signed();
                let index = offset.div_euclid(element_bytes.into());
                let cpp = names::cpp_variable(name);
                let is_offset = cpp.is_some() && element_bytes == 1;
                let buffer = cpp.unwrap_or_else(|| name.clone());
                Element { space, buffer, index, element_bytes, is_offset }
            }
            None => {
                let nearest = self.allocations.nearest(place.address);
                let start = nearest.map_or(place.address, |range| range.start);
                let index = place.address.wrapping_sub(start).cast_signed();
                Element {
                    space,
                    buffer: format!("{start:#x}"),
                    index,
                    element_bytes: 1,
                    is_offset: false,
                }
            }
        }
    }

    /// The arguments, and the buffers that they point at, directly or through a tensor map.
    fn argument_arrays(&self) -> Vec<Array> {
        let layout = &self.kernel.layout;
        let array = |(parameter, buffer): (&crate::Parameter, &Option<ptx_dsl_ir::Buffer>)| {
            let bytes = &self.launch.parameters[parameter.offset..][..parameter.bytes];
            let (start, element_bytes) = match <[u8; 128]>::try_from(bytes) {
                Ok(encoded) => {
                    let map = TensorMap::decode(encoded).ok()?;
                    (map.address, map.element.ty().bytes())
                }
                Err(_) => (u64::from_le_bytes(bytes.try_into().ok()?), 1),
            };
            self.allocations.nearest(start)?;
            let (name, element_bytes) = match buffer {
                Some(buffer) => (buffer.name.clone(), buffer.element_bytes),
                None if self.allocations.named(start).is_some() => return None,
                None => (parameter.name.clone(), element_bytes),
            };
            Some(Array { name, space: Space::Global, start, element_bytes })
        };
        // Of two names for one buffer, the kernel indexes the one that is not a tensor map.
        let mut parameters: Vec<_> = layout.parameters.iter().zip(&layout.buffers).collect();
        parameters.sort_by_key(|(parameter, _)| parameter.bytes);
        let itself = |parameter: &crate::Parameter| {
            let (name, start) = (parameter.name.clone(), parameter.offset as u64);
            Array { name, space: Space::Param, start, element_bytes: 1 }
        };
        parameters
            .into_iter()
            .filter_map(array)
            .chain(layout.parameters.iter().map(itself))
            .collect()
    }
}
