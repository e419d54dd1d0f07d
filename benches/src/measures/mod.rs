//! Each module measures some rows of the table.

pub mod builds;
pub mod console;
pub mod conversations;
mod crowd;
pub mod durable;
pub mod growth;
pub mod http;
mod loopback;
mod place;
pub mod postgres;
pub mod storm;
pub mod streams;
pub mod turns;
pub mod waiting;

use tokio::runtime::{Builder, Runtime};

fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Each round has one sample of everything that is compared, so that a busy moment falls on all
/// alike.
fn medians<const N: usize>(rounds: impl Iterator<Item = [f64; N]>) -> [f64; N] {
    let rounds: Vec<_> = rounds.collect();
    std::array::from_fn(|place| {
        let mut figures: Vec<f64> = rounds.iter().map(|round| round[place]).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}

/// The figure that this share of the samples is at or below.
fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}
