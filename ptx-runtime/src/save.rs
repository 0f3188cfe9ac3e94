//! Writes the PTX of kernels that are loaded to the folder that `PTX_SAVE` names.

use crate::Error;
use crate::error::Result;
use ptx_dsl::{Kernel, Target};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

/// Saves `kernel` for the targets in `PTX_SAVE_TARGETS`, or else for the one that it is loaded for.
pub(crate) fn if_asked<P>(kernel: &Kernel<P>, loaded_for: Target) -> Result<()> {
    let Some(folder) = std::env::var_os("PTX_SAVE").filter(|folder| !folder.is_empty()) else {
        return Ok(());
    };
    let list = std::env::var_os("PTX_SAVE_TARGETS").unwrap_or_default();
    save(kernel, Path::new(&folder), &targets(&list.to_string_lossy(), loaded_for)?)
}

fn targets(list: &str, default: Target) -> Result<Vec<Target>> {
    if list.trim().is_empty() {
        return Ok(vec![default]);
    }
    let targets = list.split(',').map(|name| name.trim().parse()).collect::<Result<_, _>>();
    targets.map_err(|unknown| Error::Invalid(format!("PTX_SAVE_TARGETS: {unknown}")))
}

fn save<P>(kernel: &Kernel<P>, folder: &Path, targets: &[Target]) -> Result<()> {
    for &target in targets {
        let (text, extension) = match kernel.ptx(target) {
            Ok(ptx) => (ptx, "ptx"),
            Err(refusal) => (format!("{refusal}\n"), "txt"),
        };
        // Variants of a kernel share its name.
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
        let path = folder.join(format!("{}.{target}.{hash:016x}.{extension}", kernel.name()));
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)).map_err(
            |error| {
                let path = path.display();
                Error::Invalid(format!(
                    "cannot write {path}: {error}; set PTX_SAVE to another folder"
                ))
            },
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use ptx_dsl::prelude::*;

    #[kernel(block = 32)]
    fn round(x: f32, out: &mut [f32]) {
        out[0] = packed::to_tf32(x);
    }

    #[test]
    fn each_target_gets_its_text_or_its_refusal() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        save(&round(), folder.path(), &targets("sm_75, sm_120", Target::Sm80)?)?;
        let entries = std::fs::read_dir(folder.path()).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let read = |index: usize| std::fs::read_to_string(&paths[index]).unwrap();
        assert_eq!(read(0), round().ptx(Target::Sm120)?);
        assert!(paths[1].extension().unwrap() == "txt" && read(1).contains("needs sm_80"));

        let blocked = save(&round(), &paths[0], &[Target::Sm80]).unwrap_err();
        assert!(blocked.to_string().contains("set PTX_SAVE to another folder"));
        Ok(())
    }

    #[test]
    fn the_list_may_be_empty_but_not_wrong() {
        assert_eq!(targets(" ", Target::Sm89).unwrap(), [Target::Sm89]);
        assert!(targets("sm_9", Target::Sm89).unwrap_err().to_string().contains("`sm_9`"));
    }
}
