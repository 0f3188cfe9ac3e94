//! What a launch must give a kernel: shapes of block and cluster, and the bytes of its parameters.

use crate::{Directives, Length, Parameter, Target, Type};

fn volume(shape: [u32; 3]) -> u128 {
    shape.into_iter().map(u128::from).product()
}

impl Directives {
    /// Why a launch cannot have these shapes, in words that follow the kernel's name.
    pub fn objection(
        &self,
        target: Target,
        block: [u32; 3],
        cluster: Option<[u32; 3]>,
    ) -> Option<String> {
        if self.blocksareclusters {
            let reason = "has `.blocksareclusters`, which is not supported; use `__cluster_dims__`";
            return Some(reason.to_owned());
        }
        self.block_objection(target, block).or_else(|| self.cluster_objection(target, cluster))
    }

    fn block_objection(&self, target: Target, block: [u32; 3]) -> Option<String> {
        let limits = target.limits();
        let most = self.maxntid.map_or(u128::MAX, volume).min(limits.threads_per_block.into());
        let reason = if (0..3).any(|axis| !(1..=limits.block[axis]).contains(&block[axis])) {
            format!("its extents must be from 1 to {:?}", limits.block)
        } else if volume(block) > most {
            format!("takes at most {most} threads")
        } else {
            format!("requires {:?}", self.reqntid.filter(|&required| required != block)?)
        };
        Some(format!("is given block {block:?}, but {reason}"))
    }

    fn cluster_objection(&self, target: Target, cluster: Option<[u32; 3]>) -> Option<String> {
        let Some(cluster) = cluster.or(self.reqnctapercluster) else {
            return self.explicitcluster.then(|| "must be given a cluster shape".to_owned());
        };
        if let Some(required) = self.reqnctapercluster.filter(|&required| required != cluster) {
            return Some(format!("is given cluster {cluster:?}, but requires {required:?}"));
        }
        let most = self.maxclusterrank.unwrap_or(u32::MAX).min(target.limits().blocks_per_cluster);
        (!(1..=most.into()).contains(&volume(cluster))).then(|| {
            format!("has cluster {cluster:?}, but on {target} that must have 1 to {most} blocks")
        })
    }
}

impl Parameter {
    /// Its type as PTX would write it without a name: `.u32`, or `.align 8 .b8[24]`.
    pub fn type_text(&self) -> String {
        match self.length {
            Length::Scalar => format!(".{}", self.ty),
            Length::Array(count) => format!(".align {} .{}[{count}]", self.align, self.ty),
            Length::Unsized => format!(".align {} .{}[]", self.align, self.ty),
        }
    }

    /// Whether its type says that it is no float, or no integer. Compilers pass smaller floats as
    /// integers, and `.b32` says nothing.
    pub fn contradicts(&self, is_float: bool) -> bool {
        let is_integer = matches!(self.ty, Type::U32 | Type::S32 | Type::U64 | Type::S64);
        self.length == Length::Scalar && if is_float { is_integer } else { self.ty.is_float() }
    }

    /// The alignment of a `CUtensorMap` within it, which is 64 or 128 bytes depending on the toolkit.
    pub fn map_alignment(&self) -> usize {
        if self.align >= 128 { 128 } else { 64 }
    }

    /// Whether a struct of this size becomes the parameter once it is padded to its alignment.
    pub fn holds_padded(&self, bytes: usize) -> bool {
        (bytes as u64).next_multiple_of(self.align.max(1).into()) == self.bytes()
    }
}

/// The bytes and alignment of a C struct, from those of its fields. Padding is zero.
pub fn c_struct(fields: impl IntoIterator<Item = (Vec<u8>, usize)>) -> (Vec<u8>, usize) {
    let (mut bytes, mut strictest) = (Vec::new(), 1);
    for (field, alignment) in fields {
        bytes.resize(bytes.len().next_multiple_of(alignment.max(1)), 0);
        bytes.extend(field);
        strictest = strictest.max(alignment);
    }
    bytes.resize(bytes.len().next_multiple_of(strictest), 0);
    (bytes, strictest)
}
