//! Devices, buffers and launches for ptx-dsl kernels, on a GPU or the simulator.
