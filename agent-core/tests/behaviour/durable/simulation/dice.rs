//! Random choices that a seed repeats.

#[derive(Clone)]
pub struct Dice(pub u64);

impl Dice {
    /// Dice for one purpose, whose rolls are unrelated to those of neighbouring seeds.
    pub fn new(seed: u64, purpose: u64) -> Self {
        let mixed = (seed ^ (purpose << 56)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9))
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len() as u64) as usize]
    }

    /// Dice for a part, so that the number of its rolls does not change what comes after it.
    pub fn fork(&mut self) -> Self {
        Self::new(self.below(1 << 31), 0)
    }
}
