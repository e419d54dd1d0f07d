//! One input to several agents at once.

use super::Agent;
use super::compose::{CompareFor, around, decide, pipeline, run_member};
use crate::run::abort::Level;
use crate::run::checkpoint::Progress;
use crate::run::exit::Failure;
use crate::run::future::Run;
use crate::run::join::{Job, join};
use crate::run::state::RunState;
use crate::run::step::Key;
use crate::vocabulary::panics::Contained;

/// A tuple of 2 to 8 agents, or an array or `Vec` of them.
#[diagnostic::on_unimplemented(
    message = "`fan_out` cannot run `{Self}`",
    label = "expected a tuple, array or `Vec` of agents that all take the same input",
    note = "the input must be `Clone`, since each agent gets its own"
)]
pub trait Agents<In> {
    type Outputs;
    #[doc(hidden)]
    fn fan_out(self) -> Agent<In, Self::Outputs>;
}

/// An agent that gives its input to several agents at once, and their outputs in order: a tuple for
/// a tuple, and a `Vec` for an array or `Vec`.
///
/// If one fails, the others finish. The first error is returned, and the rest are in its
/// `suppressed()`.
pub fn fan_out<In, A: Agents<In>>(agents: A) -> Agent<In, A::Outputs> {
    agents.fan_out()
}

/// Where a member leaves its output. It is dropped unread if another member fails.
struct Output<Out>(Option<Contained<Out>>);

impl<Out: Send + 'static> Output<Out> {
    fn job<'a>(&'a mut self, run: &'a RunState, place: usize, member: Run<Out>) -> Job<'a> {
        Box::pin(async move {
            self.0 = Some(Contained::new(run_member(run, place, member).await?));
            Ok(())
        })
    }

    fn take(self) -> Out {
        let output = self.0.expect("`join` succeeds only when every job has");
        output.into_inner()
    }
}

async fn run_all(run: &RunState, jobs: Vec<Job<'_>>) -> Result<(), Failure> {
    if run.checkpoint.progress(Key::Member(jobs.len())) != Progress::New {
        let why = format!("its fan-out had more than {} members", jobs.len());
        return Err(run.mismatch(why).await.into());
    }
    join(run, Level::Failing, usize::MAX, jobs).await
}

#[diagnostic::do_not_recommend]
impl<In: Clone + Send + 'static, Out: Send + 'static> Agents<In> for Vec<Agent<In, Out>> {
    type Outputs = Vec<Out>;

    fn fan_out(self) -> Agent<In, Vec<Out>> {
        let configs: Vec<_> = self.iter().map(|agent| &*agent.config).collect();
        let config = around("fan-out", &configs);
        let compare: CompareFor<Self, In> = |agents, input| agents.first()?.work.compare(input);
        pipeline(
            config,
            self,
            compare,
            |agents, input: Contained<In>, run| {
                Box::pin(async move {
                    let prepare = move || -> Vec<Run<Out>> {
                        agents
                            .iter()
                            .map(|agent| agent.run(In::clone(&input)))
                            .collect()
                    };
                    let members = decide(run, 0, prepare)?;
                    let mut outputs: Vec<_> = agents.iter().map(|_| Output(None)).collect();
                    let mut jobs = Vec::new();
                    for (place, (output, member)) in outputs.iter_mut().zip(members).enumerate() {
                        jobs.push(output.job(run, place, member));
                    }
                    run_all(run, jobs).await?;
                    Ok(outputs.into_iter().map(Output::take).collect())
                })
            },
        )
    }
}

#[diagnostic::do_not_recommend]
impl<In: Clone + Send + 'static, Out: Send + 'static, const N: usize> Agents<In>
    for [Agent<In, Out>; N]
{
    type Outputs = Vec<Out>;

    fn fan_out(self) -> Agent<In, Vec<Out>> {
        Vec::from(self).fan_out()
    }
}

macro_rules! tuples {
    ($(($($out:ident $place:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<In, $($out),*> Agents<In> for ($(Agent<In, $out>,)*)
        where
            In: Clone + Send + 'static,
            $($out: Send + 'static,)*
        {
            type Outputs = ($($out,)*);

            fn fan_out(self) -> Agent<In, Self::Outputs> {
                let config = around("fan-out", &[$(&self.$place.config),*]);
                let compare: CompareFor<Self, In> = |agents, input| agents.0.work.compare(input);
                pipeline(config, self, compare, |agents, input: Contained<In>, run| {
                    Box::pin(async move {
                        let prepare = move || ($(agents.$place.run(In::clone(&input)),)*);
                        let members = decide(run, 0, prepare)?;
                        let mut outputs = ($(Output::<$out>(None),)*);
                        let jobs = vec![$(outputs.$place.job(run, $place, members.$place)),*];
                        run_all(run, jobs).await?;
                        Ok(($(outputs.$place.take(),)*))
                    })
                })
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
