//! The calls that a host makes.

use ptx_sim::{Error, Launch, Options, Simulator, Target};

const MODULE: &str = ".version 7.0
    .target sm_80
    .address_size 64
    .visible .global .u32 total = 5;
    .visible .entry sum(.param .u8 flag, .param .u32 amount) .reqntid 2, 3, 4 {
        .reg .b32 %r<3>;
        .shared .b8 unused[1000];
        ld.param.u32 %r0, [amount];
        mov.u32 %r1, %tid.z;
        mov.u32 %r2, %ctaid.y;
        mad.lo.u32 %r0, %r1, %r2, %r0;
        red.global.add.u32 [total], %r0;
    }";

fn simulator() -> Simulator {
    let mut options = Options::default();
    options.memory_limit = 1000;
    Simulator::new(Target::Sm80, options)
}

#[test]
fn allocations_are_aligned_apart_and_bounded() {
    let simulator = simulator();
    let [a, b] = [256, 3].map(|bytes| simulator.allocate(bytes).unwrap());
    assert!(a % 256 == 0 && b % 256 == 0 && b > a + 256);
    simulator.write(b + 1, &[7, 8]).unwrap();
    let mut bytes = [1; 3];
    simulator.read(b, &mut bytes).unwrap();
    assert_eq!(bytes, [0, 7, 8]);

    assert_eq!(
        simulator.write(b + 1, &bytes),
        Err(Error::InvalidRange { address: b + 1, bytes: 3 })
    );
    let refusal = Error::OutOfMemory { requested: 800, in_use: 259, limit: 1000 };
    assert_eq!(simulator.allocate(800), Err(refusal));
    simulator.free(a).unwrap();
    assert_eq!(simulator.free(a), Err(Error::InvalidFree(a)));
    assert!(simulator.allocate(800).unwrap() > b);
    assert!(simulator.read(a, &mut bytes).is_err());
}

#[test]
fn a_module_keeps_its_variables_while_an_entry_lives() {
    let simulator = simulator();
    let module = simulator.load(MODULE).unwrap();
    let (entry, total) = (module.entry("sum").unwrap().clone(), module.global("total").unwrap());
    drop(module);
    let layout: Vec<_> = entry.parameters().iter().map(|p| (p.offset, p.bytes)).collect();
    assert_eq!(layout, [(0, 1), (4, 4)]);

    let launch = Launch::new([1, 2, 1], [2, 3, 4], 0, &[0, 0, 0, 0, 10, 0, 0, 0]);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| simulator.launch(&entry, launch).unwrap());
        }
    });
    let mut bytes = [0; 4];
    simulator.read(total.address, &mut bytes).unwrap();
    assert_eq!(u32::from_le_bytes(bytes), 5 + 2 * (48 * 10 + 36));
    drop(entry);
    assert!(simulator.read(total.address, &mut bytes).is_err());
}

#[test]
fn launches_that_a_gpu_would_refuse_are_refused() {
    let device = simulator();
    let module = device.load(MODULE).unwrap();
    let refuses = |device: &Simulator, launch: Launch, words: &str| {
        let error = device.launch(&module.entries()[0], launch).unwrap_err().error;
        assert!(matches!(&error, Error::InvalidLaunch(why) if why.contains(words)), "{error}");
    };
    let (grid, block, parameters) = ([1; 3], [2, 3, 4], &[0; 8]);
    refuses(&device, Launch::new([0, 1, 1], block, 0, parameters), "grid [0, 1, 1]");
    refuses(&device, Launch::new(grid, [64, 32, 1], 0, parameters), "at most 1024 threads");
    refuses(&device, Launch::new(grid, [24, 1, 1], 0, parameters), "requires [2, 3, 4]");
    refuses(&device, Launch::new(grid, block, 166_000, parameters), "1000 bytes of static");
    refuses(&device, Launch::new(grid, block, 0, &[0; 5]), "takes 8");
    let counts_clusters =
        device.load(&format!("{MODULE}.entry k() .blocksareclusters {{}}")).unwrap();
    let error = device.launch(&counts_clusters.entries()[1], Launch::new(grid, block, 0, &[]));
    assert!(error.unwrap_err().to_string().contains("`.blocksareclusters`"));
    refuses(&simulator(), Launch::new(grid, block, 0, parameters), "another simulator");
}

#[test]
fn bad_text_is_refused() {
    for (text, words) in [
        (MODULE.replace("%r0, [amount]", "%r9, [amount]"), "%r9"),
        (MODULE.replace("7.0", "7.8").replace("sm_80", "sm_90"), "does not run on sm_80"),
        (MODULE.replace("unused[1000]", "unused[1000000]"), "shared memory"),
    ] {
        let error = simulator().load(&text).unwrap_err();
        assert!(matches!(&error, Error::InvalidPtx(why) if why.contains(words)), "{error}");
    }
}

#[test]
fn a_variable_goes_by_its_cpp_name_unless_another_shares_that() {
    let variables = ".const .b8 _ZN1a4biasE[3], _ZN1a4gainE[4], _ZN1b4gainE[5];";
    let module = simulator().load(&format!("{MODULE}{variables}")).unwrap();
    let sizes = ["bias", "gain", "_ZN1b4gainE"].map(|name| Some(module.global(name)?.bytes));
    assert_eq!(sizes, [Some(3), None, Some(5)]);
}

#[test]
fn a_chosen_kernel_loads_though_another_does_not_fit() {
    let text = MODULE.replace("unused[1000]", "unused[1000000]") + ".entry other() {}";
    let module = simulator().load_kernel(&text, Some("other")).unwrap();
    assert_eq!(Vec::from_iter(module.entries().iter().map(|entry| entry.name())), ["other"]);
    assert_eq!(Vec::from_iter(module.kernel_names()), ["sum", "other"]);
    assert!(matches!(simulator().load_kernel(&text, None), Err(Error::KernelName(_))));
}
