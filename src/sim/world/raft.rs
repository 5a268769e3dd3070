//! What `openraft` runs on in tests: the threads that are not cores, whether real or simulated.

use std::convert::Infallible;
use std::io;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{Duration, Instant};

use futures_lite::future::Boxed;
use openraft::{AsyncRuntime, OptionalSend};
use tokio::sync::oneshot;

use crate::runtime::{self, unpinned};

openraft::declare_raft_types!(pub Defaults);

/// Tokio's, whose channels work under any executor.
type Usual = <Defaults as openraft::RaftTypeConfig>::AsyncRuntime;

#[derive(Debug)]
pub struct Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(Instant);

#[derive(Debug, thiserror::Error)]
#[error("the time is up")]
pub struct Elapsed;

pub struct Dice;

/// A future with an output of any lifetime, which a box could not hold.
pub type Timeout<F> = futures_util::future::Map<
    futures_util::future::Select<std::pin::Pin<Box<F>>, Boxed<()>>,
    fn(Raced<F>) -> Result<<F as Future>::Output, Elapsed>,
>;

type Raced<F> =
    futures_util::future::Either<(<F as Future>::Output, Boxed<()>), ((), std::pin::Pin<Box<F>>)>;

impl AsyncRuntime for Runtime {
    type JoinError = oneshot::error::RecvError;
    type JoinHandle<T: OptionalSend + 'static> = oneshot::Receiver<T>;
    type Sleep = Boxed<()>;
    type Instant = Moment;
    type TimeoutError = Elapsed;
    type Timeout<R, T: Future<Output = R> + OptionalSend> = Timeout<T>;
    type ThreadLocalRng = Dice;
    type Mpsc = <Usual as AsyncRuntime>::Mpsc;
    type Watch = <Usual as AsyncRuntime>::Watch;
    type Oneshot = <Usual as AsyncRuntime>::Oneshot;
    type Mutex<T: OptionalSend + 'static> = <Usual as AsyncRuntime>::Mutex<T>;

    fn spawn<T>(future: T) -> Self::JoinHandle<T::Output>
    where
        T: Future + OptionalSend + 'static,
        T::Output: OptionalSend + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        let future = Box::pin(future);
        unpinned::spawn(async { drop(sender.send(future.await)) });
        outcome
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        Self::sleep_until(Moment(runtime::now() + duration))
    }

    fn sleep_until(deadline: Moment) -> Self::Sleep {
        Box::pin(unpinned::sleep_until(deadline.0))
    }

    fn timeout<R, F: Future<Output = R> + OptionalSend>(limit: Duration, work: F) -> Timeout<F> {
        Self::timeout_at(Moment(runtime::now() + limit), work)
    }

    fn timeout_at<R, F: Future<Output = R> + OptionalSend>(end: Moment, work: F) -> Timeout<F> {
        use futures_util::future::{Either, FutureExt, select};
        select(Box::pin(work), Self::sleep_until(end)).map(|raced| match raced {
            Either::Left((output, _)) => Ok(output),
            Either::Right(_) => Err(Elapsed),
        })
    }

    fn is_panic(_: &Self::JoinError) -> bool {
        true
    }

    fn thread_rng() -> Dice {
        Dice
    }

    fn new(_: usize) -> Self {
        Self
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        let tokio = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        tokio.expect("a runtime").block_on(future)
    }

    async fn spawn_blocking<F, T>(call: F) -> io::Result<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Ok(unpinned::blocking(call).await)
    }
}

impl rand::TryRng for Dice {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(fastrand::u32(..))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(fastrand::u64(..))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| fastrand::u8(..));
        Ok(())
    }
}

impl openraft::Instant for Moment {
    fn now() -> Self {
        Self(runtime::now())
    }

    fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl SubAssign<Duration> for Moment {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}
