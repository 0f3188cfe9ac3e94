//! Source positions: `.file`, `.loc` and the debug sections that go with them.

use super::Result;
use super::scan::Scanner;
use crate::{File, FileId, Module, Position, PositionId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A file's number, a line and a column.
type Place = (u32, u32, u32);

#[derive(Default)]
pub(super) struct Positions {
    files: BTreeMap<u32, File>,
    /// Each with the offset of its `.loc`. Until the end, `file` is the number in the text, since
    /// nvcc declares its files last.
    list: Vec<(Position, usize)>,
    ids: FxHashMap<Position, PositionId>,
    /// `inlined_at` means the latest `.loc` of that place, with that one's own callers.
    latest: FxHashMap<Place, PositionId>,
    /// Files that only a comment names, with numbers that count down from the greatest.
    mentioned: FxHashMap<String, u32>,
}

impl Positions {
    /// What follows `.file`.
    pub fn file(&mut self, scanner: &mut Scanner<'_>) -> Result<()> {
        let offset = scanner.offset;
        let (number, path) = (scanner.count()?, scanner.string()?);
        // A timestamp and a size may follow.
        while scanner.eat(b',') {
            scanner.count::<u64>()?;
        }
        match self.files.insert(number, File { path, package: scanner.package()? }) {
            Some(_) => Err(scanner.error_at(offset, format!("file {number} is declared twice"))),
            None => Ok(()),
        }
    }

    /// What follows `.loc`. Line 0 stands for no position.
    pub fn loc(&mut self, scanner: &mut Scanner<'_>) -> Result<Option<PositionId>> {
        let offset = scanner.offset;
        let place = (scanner.count()?, scanner.count()?, scanner.count()?);
        let mut inlined_at = None;
        if scanner.eat(b',') {
            scanner.word("`function_name`", |word| (word == "function_name").then_some(()))?;
            scanner.word("a label", |word| (!word.is_empty()).then_some(()))?;
            scanner.displacement()?;
            scanner.expect(b',')?;
            scanner.word("`inlined_at`", |word| (word == "inlined_at").then_some(()))?;
            let caller = (scanner.count()?, scanner.count()?, scanner.count()?);
            let known = self.latest.get(&caller).copied();
            inlined_at = known.or_else(|| self.intern(caller, None, offset));
        } else if let Some(comment) = scanner.comments.first().filter(|comment| comment.trailing) {
            inlined_at = self.callers_in(comment.text, offset);
        }
        Ok(self.intern(place, inlined_at, offset))
    }

    /// Triton gives callers only in a comment: `standard.py:168:27 @[ softmax.py:22:34 ]`.
    fn callers_in(&mut self, comment: &str, at: usize) -> Option<PositionId> {
        comment.split_once(" @[ ")?.1.rsplit(" @[ ").try_fold(None, |outer, caller| {
            let (rest, column) = caller.trim_end_matches([' ', ']']).rsplit_once(':')?;
            let (name, line) = rest.rsplit_once(':')?;
            let (line, column) = (line.parse().ok()?, column.parse().ok()?);
            let next = u32::MAX - self.mentioned.len() as u32;
            let file = *self.mentioned.entry(name.to_owned()).or_insert(next);
            Some(self.intern((file, line, column), outer, at))
        })?
    }

    fn intern(
        &mut self,
        place: Place,
        caller: Option<PositionId>,
        at: usize,
    ) -> Option<PositionId> {
        let (file, line, column) = place;
        if line == 0 {
            return None;
        }
        let position = Position { file: FileId(file), line, column, inlined_at: caller };
        let id = *self.ids.entry(position).or_insert_with(|| {
            self.list.push((position, at));
            PositionId(self.list.len() as u32 - 1)
        });
        self.latest.insert(place, id);
        Some(id)
    }

    pub fn finish(self, scanner: &Scanner<'_>, module: &mut Module) -> Result<()> {
        let numbers: Vec<u32>;
        (numbers, module.files) = self.files.into_iter().unzip();
        let base_name = |file: &File| file.path.rsplit(['/', '\\']).next().map(str::to_owned);
        let by_name: FxHashMap<_, _> = module.files.iter().map(base_name).zip(0..).collect();
        let mentioned = BTreeMap::from_iter(self.mentioned.into_iter().map(|(name, n)| (n, name)));
        let find = |(number, path): (u32, String)| {
            let index = by_name.get(&Some(path.clone())).copied().unwrap_or_else(|| {
                module.files.push(File { path, package: None });
                module.files.len() - 1
            });
            (number, index)
        };
        let mentioned: FxHashMap<u32, usize> = mentioned.into_iter().map(find).collect();
        for (position, offset) in self.list {
            let number = position.file.0;
            let index =
                numbers.binary_search(&number).ok().or_else(|| mentioned.get(&number).copied());
            let index = index.ok_or_else(|| {
                scanner.error_at(offset, format!("no `.file` declares file {number}"))
            })?;
            module.add_position(Position { file: FileId(index as u32), ..position });
        }
        Ok(())
    }
}

/// Passes what follows `.section`. Sections hold only debug data, which the printer makes anew.
pub(super) fn pass_section(scanner: &mut Scanner<'_>) -> Result<()> {
    scanner.word("the name of a section", |word| word.starts_with('.').then_some(()))?;
    scanner.expect(b'{')?;
    while !scanner.eat(b'}') {
        scanner.any_token("`}`")?;
    }
    Ok(())
}
