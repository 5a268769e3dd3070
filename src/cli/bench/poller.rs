//! Waits for sockets, or for a deadline that need not be a whole millisecond away.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};

use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, CreateFlags, Event, EventData, EventFlags},
    io::Errno,
    time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    },
};

/// Further events wait for the next turn.
const MAX_EVENTS: usize = 256;

const TIMER: u64 = u64::MAX;

/// What has changed on a socket. Each change is reported once.
#[derive(Clone, Copy)]
pub struct Readiness {
    pub readable: bool,
    pub writable: bool,
    pub closed: bool,
}

pub struct Poller {
    epoll: OwnedFd,
    timer: OwnedFd,
    armed_for: Option<Instant>,
    events: Vec<Event>,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poller = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            armed_for: None,
            events: Vec::with_capacity(MAX_EVENTS),
        };
        // Edge-triggered, the timer never has to be read.
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(
            &poller.epoll,
            &poller.timer,
            EventData::new_u64(TIMER),
            flags,
        )?;
        Ok(poller)
    }

    pub fn watch(&self, socket: impl AsFd, token: usize) -> io::Result<()> {
        let flags = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        Ok(epoll::add(
            &self.epoll,
            socket,
            EventData::new_u64(token as u64),
            flags,
        )?)
    }

    /// Returns when a socket changes, at `deadline`, or on a signal.
    pub fn wait(
        &mut self,
        deadline: Instant,
    ) -> io::Result<impl Iterator<Item = (usize, Readiness)>> {
        let zero = Timespec::default();
        let left = deadline.saturating_duration_since(Instant::now());
        if !left.is_zero() && self.armed_for.replace(deadline) != Some(deadline) {
            self.arm(left)?;
        }
        self.events.clear();
        let timeout = left.is_zero().then_some(&zero);
        match epoll::wait(&self.epoll, spare_capacity(&mut self.events), timeout) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        Ok(self.events.iter().filter_map(|&Event { flags, data, .. }| {
            let readiness = Readiness {
                readable: flags.contains(EventFlags::IN),
                writable: flags.contains(EventFlags::OUT),
                closed: flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR),
            };
            (data.u64() != TIMER).then_some((data.u64() as usize, readiness))
        }))
    }

    fn arm(&self, after: Duration) -> io::Result<()> {
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: after.try_into().map_err(io::Error::other)?,
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        Ok(())
    }
}
