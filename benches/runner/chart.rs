//! Turns the runner's lines into the README's chart, docs/speed.svg.

use crate::row::Row;
use crate::{Result, report};

/// A label, and how the ids of its rows begin.
const BARS: &[(&str, &str)] = &[
    ("Stencil, 8 steps (torch.compile)", "stencil/"),
    ("4-bit weights (cuBLAS in bf16)", "gemm/w4a16/"),
    ("Grouped product (cuBLAS)", "grouped/"),
    ("Cross-entropy (PyTorch)", "cross_entropy/"),
    ("Scan (PyTorch)", "scan/"),
    ("Softmax (PyTorch, Triton)", "softmax/"),
    ("RMS norm (PyTorch)", "rmsnorm/"),
    ("Attention (cuDNN)", "attention/"),
    ("SwiGLU (torch.compile)", "swiglu/"),
    ("Everyday kernels (nvcc)", "parity/"),
    ("bf16 product (cuBLAS)", "gemm/bf16/"),
    ("Paged decoding (cuDNN, unpaged)", "decode/"),
    ("fp8 product (cuBLASLt)", "gemm/fp8/"),
];

/// In pixels. A doubling of speed is as long anywhere.
const PARITY: f64 = 270.0;
const PER_DOUBLING: f64 = 120.0;
const LINE: usize = 22;

pub fn print(path: &str) -> Result<()> {
    let rows = report::read(path)?;
    let mut bars = Vec::new();
    for (label, prefix) in BARS {
        let own = rows.iter().filter(|row| row.id.starts_with(prefix));
        let speed = report::geomean(own.filter_map(Row::speed));
        bars.push((label, speed.ok_or_else(|| format!("{path} has no row of {prefix}"))?));
    }
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));

    let height = LINE * (bars.len() + 2);
    println!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{height}' \
         font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='18' font-weight='bold'>Speed over the fastest peer: geomean of the rows, on \
         a logarithmic scale</text>"
    );
    for (index, (label, speed)) in bars.into_iter().enumerate() {
        let (top, end) = (LINE * (index + 1) + 10, PARITY + PER_DOUBLING * speed.log2());
        let (left, right, baseline) = (end.min(PARITY), end.max(PARITY), top + 13);
        println!(
            "<text x='10' y='{baseline}'>{label}</text>\
             <rect x='{left:.1}' y='{top}' width='{:.1}' height='16' fill='{}'/>\
             <text x='{:.1}' y='{baseline}'>{speed:.2}</text>",
            right - left,
            if speed < 1.0 { "#c0504d" } else { "#3b7dd8" },
            right + 6.0,
        );
    }
    println!("<path d='M{PARITY} 28V{}' stroke='black'/>\n</svg>", height - 8);
    Ok(())
}
