//! The task on the producer's thread that takes batches from the accumulator and sees each to its
//! outcome. It works in turns: one for any number of new batches, replies and deadlines.

mod context;
mod enrolment;
mod format;
mod lane;
mod lanes;
mod memory;
mod parcel;
mod pipe;
mod survey;

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{self, Poll},
    time::{Duration, Instant},
};

use tokio::time::{Sleep, sleep};

use self::{
    context::{Context, Errand},
    enrolment::Enrolment,
    lanes::Lanes,
    memory::MemoryQueue,
    pipe::Pipe,
    survey::Survey,
};
use super::{
    accumulator::Accumulator,
    mailbox::{Command, Done, Drain, MAX_GATHER, Mail, Sleeper},
};
use crate::{
    client::{Error, net::Cluster},
    model::{BrokerId, HashMap},
};

/// With nothing to do, the sender still takes a turn this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(3_600);

struct Sender {
    context: Context,
    lanes: Lanes,
    pipes: HashMap<BrokerId, Pipe>,
    survey: Survey,
    enrolment: Enrolment,
    memory: MemoryQueue,
    /// Each waits for the batches before its serial.
    drains: Vec<(u64, Drain, Done<()>)>,
    mail: Mail,
}

/// Runs until the producer's thread ends.
pub(super) async fn run(cluster: Cluster, shared: Arc<Accumulator>) -> Result<(), Error> {
    let mut sender = Sender {
        context: Context::new(shared, cluster),
        lanes: Lanes::default(),
        pipes: HashMap::default(),
        survey: Survey::default(),
        enrolment: Enrolment::default(),
        memory: MemoryQueue::default(),
        drains: Vec::new(),
        mail: Mail::default(),
    };
    let mut timer = pin!(sleep(LONGEST_SLEEP));
    poll_fn(|cx| {
        if !sender.turn(timer.as_mut(), cx) {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}

impl Sender {
    /// Tells whether the next turn can wait for a wake-up.
    fn turn(&mut self, timer: Pin<&mut Sleep>, cx: &mut task::Context) -> bool {
        self.context.shared.mailbox.collect(&mut self.mail);
        self.context.now = Instant::now();
        self.context.alarm = self.context.now + LONGEST_SLEEP;
        let had_batches = !self.mail.touched.is_empty();
        self.read_mail();
        self.follow_standing();
        self.poll_answers(cx);

        let (lanes, context) = (&mut self.lanes, &mut self.context);
        lanes.for_each_active(|_, lane| lane.expire(context));
        lanes.prune();
        self.memory.advance(context);
        self.dispatch();
        self.survey.advance(&self.lanes, &mut self.context);
        self.end_drains();
        // This also gives the waker to what has just been started.
        !self.poll_answers(cx) && self.try_sleep(had_batches, timer, cx)
    }

    fn read_mail(&mut self) {
        let (lanes, context) = (&mut self.lanes, &mut self.context);
        for place in self.mail.touched.drain(..) {
            lanes.pull(place, false, context);
            let known = lanes.topics.get_mut(&place.0).expect("it has lanes");
            let idle = context.now - mem::replace(&mut known.last_used, context.now);
            context.is_stale |= idle > context.shared.settings.metadata_max_idle;
        }
        for command in self.mail.commands.drain(..) {
            match command {
                Command::Lookup(lookup) => self.survey.look_up(lookup, lanes, context),
                Command::Memory(wait) => self.memory.push(wait, context),
                Command::Drain(drain, done) => {
                    match drain {
                        Drain::Abort => lanes.fail_all(&Error::Aborted, context),
                        Drain::Flush | Drain::Commit => lanes.pull_all(context),
                    }
                    self.drains.push((context.next_serial(), drain, done));
                }
                Command::Abandon => lanes.fail_all(&Error::Stopped, context),
            }
        }
    }

    fn follow_standing(&mut self) {
        let (lanes, context) = (&mut self.lanes, &mut self.context);
        lanes.prune();
        let failure = context.shared.standing(|standing| {
            context.term = standing.term;
            standing.is_started |= !lanes.active.is_empty();
            standing.failure.clone()
        });
        if let Some(failure) = failure {
            lanes.for_each_active(|_, lane| lane.fail(&failure, context));
        }
    }

    fn poll_answers(&mut self, cx: &mut task::Context) -> bool {
        let (lanes, context) = (&mut self.lanes, &mut self.context);
        let mut has_news = self.survey.poll(lanes, context, cx);
        has_news |= self.enrolment.poll(lanes, context, cx);
        for pipe in self.pipes.values_mut() {
            has_news |= pipe.poll(lanes, context, cx);
        }
        has_news
    }

    fn dispatch(&mut self) {
        let (lanes, context) = (&mut self.lanes, &mut self.context);
        let settings = &context.shared.settings;
        let (linger, timeout) = (settings.linger, settings.delivery_timeout);
        let mut unenrolled = Vec::new();
        lanes.for_each_active(|place, lane| {
            let lingered = lane.open_since.map(|opened| opened + linger);
            let expiry = lane.oldest().map(|oldest| oldest + timeout);
            for time in [lingered, expiry, lane.paused_until] {
                context.has_passed(time);
            }
            match lane.leader {
                None => context.is_stale = true,
                Some(_) if !Enrolment::admits(lane, context) => unenrolled.push(place),
                Some(leader) if lane.has_unsent() || lane.open_since.is_some() => {
                    let pipe = self.pipes.entry(leader);
                    (pipe.or_insert_with(|| Pipe::new(leader)).candidates).push(place);
                }
                Some(_) => {}
            }
        });
        self.enrolment.advance(unenrolled, lanes, context);
        for pipe in self.pipes.values_mut() {
            pipe.dispatch(lanes, context);
        }
    }

    fn is_busy(&self) -> bool {
        self.pipes.values().any(Pipe::is_busy)
    }

    fn end_drains(&mut self) {
        let is_quiet = !self.is_busy() && !self.enrolment.is_busy();
        let lanes = &self.lanes;
        let ended = self.drains.extract_if(.., |(serial, drain, _)| {
            let is_held = |&place| lanes[place].has_batch_before(*serial);
            (is_quiet || *drain != Drain::Abort) && !lanes.active.iter().any(is_held)
        });
        for (_, drain, done) in ended {
            let failure = self.context.unreported.take();
            _ = done.send(
                failure
                    .filter(|_| drain == Drain::Flush)
                    .map_or(Ok(()), Err),
            );
        }
    }

    fn try_sleep(
        &mut self,
        had_batches: bool,
        mut timer: Pin<&mut Sleep>,
        cx: &mut task::Context,
    ) -> bool {
        let is_busy = self.is_busy();
        let context = &mut self.context;
        // More batches are likely to come, and with this turn ahead none need wake the sender.
        let gather = context.shared.settings.linger.min(MAX_GATHER);
        let is_gathering = had_batches && is_busy && !gather.is_zero();
        if is_gathering {
            context.wake_at(context.now + gather);
        }
        // Setting the timer may cost a system call, so an early turn is preferred.
        let deadline = timer.deadline().into_std();
        if context.alarm < deadline || deadline <= context.now {
            timer.as_mut().reset(context.alarm.into());
        }
        let sleeper = Sleeper {
            waker: cx.waker().clone(),
            until: timer.deadline().into_std(),
            has_requests_in_flight: is_busy,
        };
        timer.poll(cx).is_pending() && context.shared.mailbox.try_sleep(sleeper, is_gathering)
    }
}

/// However the thread ends, every record gets its outcome.
impl Drop for Sender {
    fn drop(&mut self) {
        let shared = &self.context.shared;
        shared.standing(|standing| standing.is_closed = true);
        shared.mailbox.close();
        self.lanes.fail_all(&Error::Stopped, &mut self.context);
    }
}
