//! Digests that stored ids are made of.

use crate::vocabulary::text::Name;

/// Hashes the parts with 128-bit FNV-1a. Stored ids and labels are made from the result, so it must
/// never change.
pub(in crate::durable) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let bytes = parts
        .into_iter()
        .flat_map(|part| part.iter().chain(&[0xff]));
    bytes.fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, |hash, byte| {
        (hash ^ u128::from(*byte)).wrapping_mul(0x0100_0000_0000_0000_0000_013b)
    })
}

/// A digest in the form of a run's id.
pub(in crate::durable) fn id_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Name {
    let digest = digest(parts);
    format!("{:022x}", (digest ^ (digest >> 64)) & ((1 << 88) - 1)).into()
}
