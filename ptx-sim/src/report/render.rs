//! Findings as text for people.

use std::fmt;

use super::Finding;

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}[{}]: {}", self.severity(), self.class, self.message)?;
        for location in &self.locations {
            writeln!(f, "{}\n{}", location.label, location.site)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  = note: {note}"))?;
        write!(f, "  = help: {}", self.help)
    }
}
