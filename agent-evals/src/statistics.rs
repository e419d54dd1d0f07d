//! The statistics. Their unit is the case, since the trials of one case are not independent.

/// The point of the normal distribution that has 2.5% above it.
const Z: f64 = 1.959_963_984_540_054;
/// The most steps that the exact test may take. Beyond it there are enough cases to approximate.
const EXACT_STEPS: u64 = 10_000_000;
/// Differences are counted in whole parts of 1, and in no more parts than this.
const MOST_PARTS: u64 = 2520;

/// The mean, or 0 of nothing.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let add = |(sum, count): (f64, f64), value| (sum + value, count + 1.0);
    let (sum, count) = values.into_iter().fold((0.0, 0.0), add);
    sum / count.max(1.0)
}

/// The chance that `k` of `trials`, drawn without replacement, are all among `some` of them.
pub(crate) fn all_among(some: usize, trials: usize, k: usize) -> f64 {
    let chance = |drawn| some.saturating_sub(drawn) as f64 / (trials - drawn) as f64;
    (0..k).map(chance).product()
}

/// Wilson's 95% interval. A case's rate varies no more than a single trial of the same mean does,
/// so the interval holds however strongly the repeats of a case go together.
pub(crate) fn wilson(rate: f64, cases: usize) -> (f64, f64) {
    if cases == 0 {
        return (0.0, 1.0);
    }
    let n = cases as f64;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let scale = 1.0 + Z * Z / n;
    let low = if rate == 0.0 {
        0.0
    } else {
        (centre - spread) / scale
    };
    let high = if rate == 1.0 {
        1.0
    } else {
        (centre + spread) / scale
    };
    (low, high)
}

/// How many passes one case has lost, of how many trials. A gain is a negative loss.
#[derive(Clone, Copy)]
pub(crate) struct Loss {
    pub(crate) passes: i64,
    pub(crate) trials: u64,
}

/// The paired permutation test: the chance of a total loss at least this large, if each case were
/// as likely to change one way as the other. With one trial a case it is McNemar's exact test.
pub(crate) fn chance_of_loss(losses: &[Loss]) -> f64 {
    let lcm =
        |parts: u64, loss: &Loss| (parts / gcd(parts, loss.trials) * loss.trials).min(MOST_PARTS);
    let parts = losses.iter().fold(1, lcm);
    let size = |loss: &Loss| (loss.passes.unsigned_abs() * parts).div_ceil(loss.trials);
    let unit = losses.iter().map(size).fold(0, gcd).max(1);
    let sizes = Vec::from_iter(
        losses
            .iter()
            .map(|loss| size(loss) / unit)
            .filter(|size| *size > 0),
    );
    let worse = losses.iter().filter(|loss| loss.passes > 0);
    let lost: u64 = worse.map(|loss| size(loss) / unit).sum();
    let total: u64 = sizes.iter().sum();

    if total * sizes.len() as u64 > EXACT_STEPS {
        let variance: f64 = sizes.iter().map(|size| (size * size) as f64 / 4.0).sum();
        let excess = lost as f64 - 0.5 - total as f64 / 2.0;
        return libm::erfc(excess / (2.0 * variance).sqrt()) / 2.0;
    }
    // Each entry is the chance that the cases so far lose exactly that much.
    let mut chances = vec![1.0];
    for size in sizes {
        let size = size as usize;
        chances.resize(chances.len() + size, 0.0);
        for sum in (0..chances.len()).rev() {
            let if_worse = sum.checked_sub(size).map_or(0.0, |rest| chances[rest]);
            chances[sum] = (chances[sum] + if_worse) / 2.0;
        }
    }
    chances[lost as usize..].iter().sum::<f64>().min(1.0)
}

fn gcd(one: u64, other: u64) -> u64 {
    if other == 0 {
        one
    } else {
        gcd(other, one % other)
    }
}
