//! An exported file is all that a host needs, and version 1 of its format stays as it is.

mod every_kind;

use ptx_dsl::prelude::*;
use ptx_runtime::{Device, ForeignArgument as Arg, ForeignPtx, Grid};
use serde_json::{Value, from_value, json};

fn requirements(file: &str) -> Value {
    let text = String::from_iter(file.lines().filter_map(|line| line.strip_prefix("//|")));
    serde_json::from_str(&text).unwrap()
}

/// Equal, but for keys that have been added.
#[track_caller]
fn assert_includes(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().for_each(|(key, old)| {
            let new = new.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone"));
            assert_includes(new, old, &format!("{path}.{key}"));
        }),
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_includes(new, old, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "at {path}"),
    }
}

/// Hosts have been written against that file. Do not edit it to make this pass.
#[test]
fn version_1_stays_as_it_is() {
    let file = every_kind::every_kind(0).export(Target::Sm90a).unwrap();
    let stored = serde_json::from_str(include_str!("version-1.json")).unwrap();
    assert_includes(&requirements(&file), &stored, "");
}

#[test]
fn the_file_is_ptx_whose_parameters_are_the_slots() {
    let kernel = every_kind::every_kind(0);
    let file = kernel.export(Target::Sm90a).unwrap();
    assert!(file.is_ascii());
    assert!(file.ends_with(&kernel.compile(Target::Sm90a).unwrap().ptx));

    let (module, needs) = (ptx_dsl_ir::parse(&file).unwrap(), requirements(&file));
    let entry = module.kernels().next().unwrap();
    assert_eq!(needs["entry"], entry.name);
    let parameters = needs["parameters"].as_array().unwrap();
    let slots = parameters.iter().flat_map(|parameter| parameter["slots"].as_array().unwrap());
    assert_eq!(
        Vec::from_iter(slots.map(|slot| slot["bytes"].as_u64().unwrap())),
        Vec::from_iter(entry.parameters.iter().map(|parameter| parameter.bytes())),
    );
}

#[kernel(block = 32)]
fn clear(data: &mut [u32]) {
    if let Some(element) = data.get_mut(global_index()) {
        *element = 0;
    }
}

#[test]
fn a_kernel_without_checks_asks_nothing_about_failure() {
    let file = clear().export(Target::Sm80).unwrap();
    assert_eq!(requirements(&file).get("failure"), Some(&Value::Null));
    assert!(!file.contains("ptx_dsl_failure"));
}

#[test]
fn a_kernel_that_its_target_cannot_run_is_refused() {
    let error = every_kind::every_kind(0).export(Target::Sm80).unwrap_err();
    assert!(error.message.contains("needs sm_90"), "{error}");
}

#[kernel(block = (16, 2))]
fn gather(table: &[f32], ids: &[u32], out: &mut [f32]) {
    // More than fits in static shared memory.
    let staged = shared::<[f32; 16384]>();
    let i = 32 * block_index() + thread_rank();
    staged[thread_rank()] = table[ids[i] as usize];
    out[i] = staged[thread_rank()];
}

/// Does as docs/export.md says, with its numbers and nothing from `ptx_dsl::abi`.
#[test]
fn a_host_launches_and_hears_of_failures_with_the_file_alone() -> Result<(), ptx_runtime::Error> {
    let file = gather().export(Target::Sm80)?;
    let needs = requirements(&file);
    let failure = &needs["failure"];
    let symbol = |key: &str| failure[key].as_str().unwrap();
    assert_eq!(failure["traps"], false);

    let device = Device::cuda_or_simulator()?;
    let kernel = device.load_foreign(
        ForeignPtx::new(&file)
            .kernel(needs["entry"].as_str().unwrap())
            .block(from_value(needs["block"].clone()).unwrap())
            .dynamic_shared_bytes(from_value(needs["dynamic_shared_bytes"].clone()).unwrap()),
    )?;
    let mut record = device.zeros::<u32>(failure["record_bytes"].as_u64().unwrap() as usize / 4)?;
    kernel.write_variable(symbol("record_symbol"), &[record.address()])?;

    let table = device.upload(&[10.0f32, 20.0, 30.0])?;
    let mut out = device.zeros::<f32>(64)?;
    let mut launch = |at: usize, id: u32| {
        let ids = device.upload(&Vec::from_iter((0..64).map(|i| if i == at { id } else { 0 })))?;
        let [three, many] = [3u64, 64].map(|len| move || Arg::value(len));
        let slots = [
            Arg::buffer(&table),
            three(),
            Arg::buffer(&ids),
            many(),
            Arg::buffer_mut(&mut out),
            many(),
        ];
        // SAFETY: each slice has its length.
        unsafe { kernel.launch_foreign(Grid::blocks(2), &slots)? };
        out.to_vec()
    };

    assert_eq!(launch(5, 2)?[4..7], [10.0, 30.0, 10.0]);
    assert_eq!(record.to_vec()?, [0; 14]);

    for (at, id, block_and_thread) in [(51, 7, [1, 0, 0, 3, 1, 0]), (2, 9, [0, 0, 0, 2, 0, 0])] {
        launch(at, id)?;
        let words = record.to_vec()?;
        assert_eq!((words[0], &words[2..8]), (1, &block_and_thread[..]));
        let check = &failure["checks"][words[1] as usize];
        let show = |part: &Value| match part["value"].as_u64() {
            Some(index) => {
                assert_eq!(part, &json!({ "value": index, "type": "u64" }));
                words[8 + 2 * index as usize].to_string()
            }
            None => part.as_str().unwrap().into(),
        };
        assert_eq!(
            String::from_iter(check["message"].as_array().unwrap().iter().map(show)),
            format!("index out of bounds: the len is 3 but the index is {id}"),
        );
        record.zero()?;
        kernel.write_variable(symbol("claim_symbol"), &[0u32])?;
    }
    Ok(())
}
