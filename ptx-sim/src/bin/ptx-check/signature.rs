//! What is known of a kernel's parameters, from the PTX and from its C++ name.

use ptx_dsl_ir::{Length, Type};
use ptx_sim::{Entry, Parameter};

use crate::argument::{Scalar, Typed};
use crate::plan::{Plan, Shape};

/// Enough for a first run of most kernels.
const ELEMENTS: u32 = 65536;
const SHARED_BYTES: u32 = 32768;
const THREADS: u32 = 128;

pub struct Signature<'a> {
    entry: &'a Entry,
    /// The shortest name that picks it, if the file has other kernels.
    choice: Option<String>,
    /// One for each parameter, or none at all.
    cpp_types: Vec<String>,
}

impl<'a> Signature<'a> {
    /// `names` are those of all the file's kernels.
    pub fn new(entry: &'a Entry, names: &[&str]) -> Self {
        let demangled = ptx_dsl_ir::demangle(entry.name()).unwrap_or_default();
        let cpp_types = Some(parameter_types(&demangled));
        let cpp_types = cpp_types.filter(|types| types.len() == entry.parameters().len());
        let picks_it = |name: &&str| {
            ptx_dsl_ir::choose_kernel(names, Some(name))
                .is_ok_and(|index| names[index] == entry.name())
        };
        let outside = demangled.trim_start_matches("(anonymous namespace)::");
        let shortened = [&['<', '('][..], &['(']].map(|ends| outside.split(ends).next());
        let choice = || shortened.into_iter().flatten().find(picks_it).unwrap_or(entry.name());
        let choice = (names.len() > 1).then(|| choice().to_owned());
        Self { entry, choice, cpp_types: cpp_types.unwrap_or_default() }
    }

    /// `problem`, the parameters, and a command that runs.
    pub fn explain(&self, problem: &str, plan: &Plan) -> String {
        let name = ptx_dsl_ir::demangle(self.entry.name());
        let name = name.as_deref().unwrap_or(self.entry.name());
        let line = |(index, parameter): (usize, &Parameter)| {
            let (bytes, ptx) = (parameter.bytes, parameter.declared.type_text());
            let ty = self.cpp_types.get(index).unwrap_or(&ptx);
            format!("\n  {}: {bytes} bytes, {ty}", self.label(index))
        };
        let lines = String::from_iter(self.entry.parameters().iter().enumerate().map(line));
        let takes = if lines.is_empty() { "has no parameters" } else { "takes:" };
        let command = self.command(plan);
        format!(
            "{problem}\n`{name}` {takes}{lines}\nstart from this, with your own sizes:\n  {command}"
        )
    }

    /// Compilers name a parameter after its kernel, which says nothing and may be very long.
    pub fn label(&self, index: usize) -> String {
        let name = &self.entry.parameters()[index].name;
        if name.starts_with(&format!("{}_param_", self.entry.name())) {
            format!("arg{index}")
        } else {
            name.clone()
        }
    }

    /// Why an argument of the right size may still be a mistake.
    pub fn doubt(&self, index: usize, given: Option<Typed>) -> Option<String> {
        use Typed::{Number, Pointer};
        let (declared, cpp) = (&self.entry.parameters()[index].declared, self.cpp_types.get(index));
        // Bytes stand for anything, and a sign seldom matters.
        let differ = |a: Scalar, b: Scalar| {
            a != b
                && a.bytes() > 1
                && b.bytes() > 1
                && (a.is_float() || b.is_float() || a.bytes() != b.bytes())
        };
        let (given, wanted) = match (given?, cpp.and_then(|cpp| typed(cpp))) {
            (Number(a), Some(Number(b))) if differ(a, b) => (a.to_string(), cpp?.clone()),
            (Pointer(a), Some(Pointer(b))) if differ(a, b) => {
                (format!("a buffer of {a}"), cpp?.clone())
            }
            (Number(a), None) if declared.contradicts(a.is_float()) => {
                (a.to_string(), declared.type_text())
            }
            _ => return None,
        };
        Some(format!("`{}` is given {given}, but its type is {wanted}", self.label(index)))
    }

    fn command(&self, plan: &Plan) -> String {
        let directives = self.entry.directives();
        let file = plan.ptx.as_deref().unwrap_or("FILE.ptx".as_ref()).display();
        let mut words = vec!["ptx-check".to_owned(), quoted(&file.to_string())];
        let mut option = |name: &str, value: Option<String>| {
            words.extend(value.map(|value| format!("--{name} {}", quoted(&value))));
        };
        let show = |shape: Option<Shape>| shape.map(|shape| shape.to_string());
        let needs_cluster = directives.explicitcluster && directives.reqnctapercluster.is_none();
        let cluster = plan.cluster.or(needs_cluster.then_some(Shape([1; 3])));
        let one_cluster = cluster.or(directives.reqnctapercluster.map(Shape));
        let block = directives.reqntid.or(directives.maxntid).unwrap_or([THREADS, 1, 1]);
        let shared = plan.shared.or(self.entry.has_dynamic_shared().then_some(SHARED_BYTES));
        option("kernel", self.choice.clone());
        option("target", plan.target.as_ref().map(|target| target.text.clone()));
        option("grid", show(plan.grid.or(one_cluster).or(Some(Shape([1; 3])))));
        option("block", show(plan.block.or(Some(Shape(block)))));
        option("cluster", show(cluster));
        option("shared", shared.map(|bytes| bytes.to_string()));
        for (index, parameter) in self.entry.parameters().iter().enumerate() {
            let cpp = self.cpp_types.get(index).map(String::as_str);
            let is_map = parameter.bytes == 128 && parameter.declared.align >= 64;
            if is_map {
                option("buffer", Some(format!("t{index}=buf:f16:256x256")));
                option("arg", Some(format!("map:t{index},box=64x64")));
            } else {
                option("arg", Some(example(parameter, cpp)));
            }
        }
        words.extend(self.entry.may_sync_grid().then(|| "--cooperative".to_owned()));
        words.join(" ")
    }
}

fn example(parameter: &Parameter, cpp: Option<&str>) -> String {
    let (declared, bytes) = (&parameter.declared, parameter.bytes);
    match cpp.and_then(typed) {
        Some(Typed::Number(ty)) if ty.bytes() == bytes => format!("{ty}:1"),
        Some(Typed::Pointer(ty)) if bytes == 8 => format!("buf:{ty}:{ELEMENTS}"),
        _ if declared.length != Length::Scalar => format!("struct:[zeros:{bytes}]"),
        _ if matches!(declared.ty, Type::F32 | Type::F64) => format!("f{}:1", 8 * bytes),
        _ if bytes == 8 => format!("buf:{}", 4 * ELEMENTS),
        _ => format!("u{}:1", 8 * bytes),
    }
}

/// The types between the last parentheses of a demangled name.
fn parameter_types(name: &str) -> Vec<String> {
    let (mut types, mut depth, mut end) = (Vec::new(), 0, name.len().saturating_sub(1));
    for (index, character) in name.char_indices().rev() {
        depth += i32::from(")>]}".contains(character)) - i32::from("(<[{".contains(character));
        if (depth == 1 && character == ',') || depth == 0 {
            types.extend(name.get(index + 1..end).map(|ty| ty.trim().to_owned()));
            end = index;
        }
        if depth == 0 {
            break;
        }
    }
    types.reverse();
    types
}

fn typed(cpp: &str) -> Option<Typed> {
    let (base, is_pointer) = cpp.strip_suffix('*').map_or((cpp, false), |base| (base, true));
    let ty = match base.trim_end_matches(" const").trim_end_matches(" volatile") {
        "bool" | "unsigned char" => Scalar::Unsigned(1),
        "char" | "signed char" => Scalar::Signed(1),
        "unsigned short" => Scalar::Unsigned(2),
        "short" => Scalar::Signed(2),
        "unsigned int" => Scalar::Unsigned(4),
        "int" => Scalar::Signed(4),
        "unsigned long" | "unsigned long long" => Scalar::Unsigned(8),
        "long" | "long long" => Scalar::Signed(8),
        "__half" | "cutlass::half_t" => Scalar::Float(2),
        "__nv_bfloat16" | "cutlass::bfloat16_t" => Scalar::Bf16,
        "float" => Scalar::Float(4),
        "double" => Scalar::Float(8),
        _ => return None,
    };
    Some(if is_pointer { Typed::Pointer(ty) } else { Typed::Number(ty) })
}

/// For a POSIX shell, and mostly for PowerShell too.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=:,./".contains(c);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
