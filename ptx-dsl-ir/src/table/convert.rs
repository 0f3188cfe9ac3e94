//! Conversions between types and between state spaces.

use super::*;

macro_rules! convert_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// Converts a. From f32 to a pair type it takes a and b, and a goes to the high half.
    Cvt "cvt" {
        round: Option<Round>, ftz: bool, sat: bool, satfinite: bool, relu: bool, to: Type, from: Type,
    } => Conversion { round, ftz, sat, satfinite, relu, to, from }.form();
    /// Makes an address in `space` generic or, with `to`, a generic address one in `space`.
    Cvta "cvta" { to: bool, space: Space => "u64" } =>
        unary(U64).spaces(space, NAMED_SPACES).needs_if(space == Space::Param, ptx(7, 7));
    /// Whether a generic address lies in `space`.
    Isspacep "isspacep" { space: Space } =>
        form([dst(Pred), src(U64)])
            .spaces(space, NAMED_SPACES)
            .needs_if(space == Space::Param, ptx(7, 7));
}}}
pub(super) use convert_rows;

pub(super) const NAMED_SPACES: &[Space] =
    &[Global, Shared, SharedCluster, Space::Local, Space::Const, Space::Param];

const SCALARS: &[Type] = &[U8, U16, U32, U64, S8, S16, S32, S64, F16, Bf16, F32, F64];
const FP8: Requirement =
    ptx(8, 1).on(Sm89, "convert with integer operations, or keep 16-bit floats");
const AMPERE_FORMATS: Requirement = ptx(7, 0).on(Sm80, "convert one value at a time, to f16");
const THROUGH_F32: Requirement = ptx(7, 8).on(Sm90, "convert through f32");
const ROUNDING: &str = "this conversion does not take this rounding mode, or needs one";
const MODIFIER: &str = "this conversion does not take one of these modifiers";

#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub round: Option<Round>,
    pub ftz: bool,
    pub sat: bool,
    pub satfinite: bool,
    pub relu: bool,
    pub to: Type,
    pub from: Type,
}

impl Conversion {
    pub fn form(self) -> Form {
        let Self { round, ftz, sat, satfinite, relu, to, from } = self;
        let is_brain = to == Bf16 || from == Bf16;
        let fits =
            |slot: Slot| if slot.ty.is_integer() && !is_brain { slot.widening() } else { slot };
        let packs = from == F32 && matches!(to, F16x2 | Bf16x2 | E4m3x2 | E5m2x2);
        let form = form([fits(dst(to)), fits(src(from))]).operand_if(packs, src(from));
        let nearest = round == Some(Round::Rn);
        let special = match (to, from) {
            (E4m3x2 | E5m2x2, F32 | F16x2) => {
                form.only(nearest, ROUNDING).only(satfinite, "it needs `.satfinite`").needs(FP8)
            }
            (F16x2, E4m3x2 | E5m2x2) => {
                form.only(nearest, ROUNDING).only(!satfinite, MODIFIER).needs(FP8)
            }
            (Tf32, F32) => self.to_tf32(form),
            (F16 | Bf16 | F16x2 | Bf16x2, F32) if packs || relu || satfinite => form
                .only(matches!(round, Some(Round::Rn | Round::Rz)), ROUNDING)
                .needs(AMPERE_FORMATS)
                .needs_if(satfinite, ptx(8, 1)),
            _ => return self.scalar(form),
        };
        special.only(!ftz && !sat, MODIFIER)
    }

    fn to_tf32(self, form: Form) -> Form {
        let away = self.round == Some(Round::Rna);
        form.only(away || matches!(self.round, Some(Round::Rn | Round::Rz)), ROUNDING)
            .only(!(away && self.relu) && (away || !self.satfinite), MODIFIER)
            .needs(AMPERE_FORMATS)
            .needs_if(!away, ptx(7, 8).on(Sm90, "round with `.rna`"))
            .needs_if(self.satfinite, ptx(8, 1))
    }

    fn scalar(self, form: Form) -> Form {
        let Self { round, ftz, sat, satfinite, relu, to, from } = self;
        let integral = round.is_some_and(Round::is_integral);
        let fractional = round.is_some() && !integral && round != Some(Round::Rna);
        let rounds = match (to.is_float(), from.is_float()) {
            (false, false) => round.is_none(),
            (false, true) => integral,
            (true, true) if to == from => round.is_none() || integral,
            (true, true) if to.bits() > from.bits() => round.is_none(),
            (true, true) if to.bits() == from.bits() => round.is_none() || fractional,
            (true, _) => fractional,
        };
        let holds_every_value = to.is_integer()
            && from.is_integer()
            && (to == from || (to.bits() > from.bits() && (to.is_signed() || from.is_unsigned())));
        let brain = to == Bf16 || from == Bf16;
        let form = form
            .types(to, SCALARS)
            .types(from, SCALARS)
            .only(rounds, ROUNDING)
            .only(!satfinite && !relu, MODIFIER)
            .only(!ftz || to == F32 || from == F32, "`.ftz` needs f32 on one side")
            .only(!sat || !(holds_every_value || brain), MODIFIER);
        match (to, from, round) {
            (Bf16, F32, Some(Round::Rn | Round::Rz)) if !ftz => form.needs(AMPERE_FORMATS),
            (F32, Bf16, _) if !ftz => form.needs(AMPERE_FORMATS).needs(ptx(7, 1)),
            _ => form.needs_if(brain, THROUGH_F32),
        }
    }
}
