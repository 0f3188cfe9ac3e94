//! Format strings, as `panic!`, `println!` and `ptx!` take them.

use super::place::variable;
use syn::{Error, Expr, Ident, Lit, LitStr, Result, parse_quote};

pub enum Piece {
    Text(String),
    /// An index into [`Format::arguments`], and what follows the `:`.
    Argument(usize, String),
}

pub struct Format {
    pub literal: LitStr,
    pub pieces: Vec<Piece>,
    /// Those given, then the variables that the string names.
    pub arguments: Vec<Expr>,
}

impl Format {
    /// Reads a format string and its arguments, of which there must be at least the string.
    pub fn parse(all: &[Expr]) -> Result<Self> {
        let Expr::Lit(syn::ExprLit { lit: Lit::Str(literal), .. }) = super::ungroup(&all[0]) else {
            return Err(Error::new_spanned(&all[0], "expected a format string"));
        };
        let named = |argument: &Expr| match argument {
            Expr::Assign(named) => (variable(&named.left).cloned(), (*named.right).clone()),
            _ => (None, argument.clone()),
        };
        let (mut names, mut arguments): (Vec<Option<Ident>>, Vec<Expr>) =
            all[1..].iter().map(named).unzip();
        let refuse = |message: &str| Error::new(literal.span(), message);
        let (text, mut pieces, mut positions) = (literal.value(), Vec::new(), 0..);
        let mut rest = text.as_str();
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                pieces.push(Piece::Text(rest[..=at].into()));
                rest = after;
                continue;
            }
            let unmatched = "unmatched brace: write `{{` or `}}` for a brace itself";
            let (inside, after) =
                after.split_once('}').filter(|_| brace == "{").ok_or_else(|| refuse(unmatched))?;
            let (name, specification) = inside.split_once(':').unwrap_or((inside, ""));
            let given =
                names.iter().position(|known| known.as_ref().is_some_and(|known| known == name));
            let index = match name
                .parse()
                .ok()
                .or(given)
                .or_else(|| name.is_empty().then(|| positions.next()).flatten())
            {
                Some(index) => index,
                None => {
                    let mut captured: Ident =
                        syn::parse_str(name).map_err(|_| refuse(unmatched))?;
                    captured.set_span(literal.span());
                    arguments.push(parse_quote!(#captured));
                    names.push(Some(captured));
                    names.len() - 1
                }
            };
            pieces.extend([
                Piece::Text(rest[..at].into()),
                Piece::Argument(index, specification.into()),
            ]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));

        let index_of =
            |piece: &Piece| if let Piece::Argument(index, _) = piece { Some(*index) } else { None };
        let used: std::collections::BTreeSet<usize> = pieces.iter().filter_map(index_of).collect();
        if !used.into_iter().eq(0..arguments.len()) {
            return Err(refuse("the format string and its arguments do not agree in number"));
        }
        Ok(Self { literal: literal.clone(), pieces, arguments })
    }
}
