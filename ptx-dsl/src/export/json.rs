//! Writes JSON in ASCII, which is all that PTX may hold.
//!
//! serde would add to every user's build, and its order of keys depends on their features.

use std::fmt::Write;

/// A value that fits in this many characters stays on one line.
const WIDTH: usize = 90;

pub(super) enum Json {
    /// As it is written.
    Atom(String),
    Array(Vec<Json>),
    Object(Fields),
}

pub(super) type Fields = Vec<(&'static str, Json)>;

/// The [`Fields`] of an object, from values that convert to [`Json`].
macro_rules! fields {
    ($($key:literal: $value:expr),* $(,)?) => {
        vec![$(($key, $crate::export::json::Json::from($value))),*]
    };
}

pub(super) use fields;

impl Json {
    pub fn array(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }

    pub fn lines(&self) -> Vec<String> {
        let (open, close, items): (_, _, Vec<_>) = match self {
            Self::Atom(text) => return vec![text.clone()],
            Self::Array(items) => ('[', ']', items.iter().map(Self::lines).collect()),
            Self::Object(fields) => {
                let labelled = |(key, value): &(&str, Self)| {
                    let mut lines = value.lines();
                    lines[0].insert_str(0, &format!("\"{key}\": "));
                    lines
                };
                ('{', '}', fields.iter().map(labelled).collect())
            }
        };
        let joined = format!("{open}{}{close}", items.concat().join(", "));
        if joined.len() <= WIDTH && items.iter().all(|lines| lines.len() == 1) {
            return vec![joined];
        }
        let indented = items.iter().map(|lines| format!("  {}", lines.join("\n  ")));
        let text = format!("{open}\n{}\n{close}", Vec::from_iter(indented).join(",\n"));
        text.lines().map(Into::into).collect()
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        let mut escaped = String::new();
        for unit in text.encode_utf16() {
            match u8::try_from(unit).map(char::from) {
                Ok(special @ ('"' | '\\')) => escaped.extend(['\\', special]),
                Ok(plain @ ' '..='~') => escaped.push(plain),
                _ => write!(escaped, "\\u{unit:04x}").expect("a string takes any text"),
            }
        }
        Self::Atom(format!("\"{escaped}\""))
    }
}

impl From<Fields> for Json {
    fn from(fields: Fields) -> Self {
        Self::Object(fields)
    }
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self::Atom("null".into()), Into::into)
    }
}

macro_rules! atoms {
    ($($ty:ty)*) => {$(
        impl From<$ty> for Json {
            fn from(value: $ty) -> Self {
                Self::Atom(value.to_string())
            }
        }
    )*};
}
atoms!(bool u32 u64 usize);
