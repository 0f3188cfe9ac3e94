//! Looks for a text on which the simulator panics or hangs, as it loads or runs a kernel.

#![no_main]

use ptx_sim::{Launch, Options, Simulator};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Ok(target) = ptx_dsl_ir::parse_target(&text) else { return };
    let mut options = Options::default();
    (options.step_limit, options.memory_limit) = (500, 1 << 20);
    let simulator = Simulator::new(target, options);
    let Ok(buffer) = simulator.allocate(4096) else { return };
    let Ok(module) = simulator.load(&text) else { return };
    for entry in module.entries() {
        let addresses = buffer.to_le_bytes().into_iter().cycle();
        let parameters = Vec::from_iter(addresses.take(entry.parameter_bytes()));
        let block = entry.directives().reqntid.unwrap_or([40, 1, 1]);
        let grid = entry.directives().reqnctapercluster.unwrap_or([1; 3]);
        // Wording a finding is as likely to go wrong as making it.
        let _ = match simulator.launch(entry, Launch::new(grid, block, 1024, &parameters)) {
            Ok(report) => report.banks.to_string(),
            Err(failure) => failure.to_string(),
        };
    }
});
