//! Ends a run's faults, and waits for the progress that must follow.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::faults::with_bad_messages;
use super::judge;
use super::operator::Operator;
use super::receiver::Fate;
use super::run::World;
use super::writer::Written;
use crate::Status;
use crate::store::memory::{OUTSIDE, Weather};

/// Far longer than a healed run needs, even after probes have backed off.
const TIME_TO_HEAL: Duration = Duration::from_secs(300);
const STEP: Duration = Duration::from_millis(300);

impl World {
    /// Ends the faults that pass by themselves, and retries what has failed. Gives what is wrong
    /// if the healthy aggregates are not served in time, or if not all is settled once the bad
    /// rows and messages are put right too.
    pub async fn heal(&mut self, operator: &mut Operator, written: &[Written]) -> Option<String> {
        self.server.state().weather = Weather::default();
        self.healed_at = Some(self.server.state().now());
        self.accept_all_but_bad_messages();
        let process = self.start(true);
        self.processes.push(process);

        let starved = |world: &Self, operator: &Operator| judge::starved(world, operator, written);
        if let Some(problem) = self.wait_out(operator, starved).await {
            return Some(problem);
        }
        for site in &mut self.sites {
            site.bad_messages.clear();
        }
        self.accept_all_but_bad_messages();
        self.server.state().row_faults.clear();
        for tx in self.row_locks.drain(..) {
            self.server.state().end(tx, false);
        }
        self.wait_out(operator, |world, _| world.unsettled()).await
    }

    fn accept_all_but_bad_messages(&self) {
        for site in &self.sites {
            let accept = Box::new(|_: &_| (Duration::ZERO, Fate::Accept));
            site.receiver.state().script = with_bad_messages(&site.bad_messages, accept);
        }
    }

    /// Gives the problem if it is still there when the time is up.
    async fn wait_out(
        &mut self,
        operator: &mut Operator,
        problem: impl Fn(&Self, &Operator) -> Option<String>,
    ) -> Option<String> {
        let (end, mut is_tidy) = (Instant::now() + TIME_TO_HEAL, false);
        for step in 1.. {
            sleep(STEP).await;
            self.supervise(true).await;
            // Either can fail on a lock that a broken connection has left behind.
            is_tidy = is_tidy || operator.tidy().await.is_ok();
            // Bad messages keep the relays from ever being quiet.
            if self.is_quiet() || step % 20 == 0 {
                let _ = operator.retry_all().await;
            }
            operator.audit();
            if problem(self, operator).is_none() || Instant::now() >= end {
                break;
            }
        }
        problem(self, operator)
    }

    fn unsettled(&self) -> Option<String> {
        let state = self.server.state();
        let is_settled = (state.outbox.rows(OUTSIDE)).all(|row| row.status == Status::Completed)
            && state.queues.rows(OUTSIDE).next().is_none()
            && state.postponed.rows(OUTSIDE).next().is_none()
            && state.deferred.rows(OUTSIDE).next().is_none();
        (!is_settled).then(|| "stuck: work was left long after everything healed".to_owned())
    }

    /// Whether the relays have done all that they can by themselves.
    fn is_quiet(&self) -> bool {
        let state = self.server.state();
        (state.outbox.rows(OUTSIDE)).all(|row| row.status != Status::Pending)
            && state
                .queues
                .rows(OUTSIDE)
                .all(|queue| queue.due_at.is_none())
    }
}
