//! The connections to a controller listener that have yet to prove that they are nodes.

use std::convert::Infallible;
use std::net::IpAddr;

use tokio::sync::oneshot;

use crate::model::HashMap;

/// One more closes the oldest of the address that has most, so a crowd displaces only itself.
const MAX_GUESTS: usize = 128;

/// Resolves when its guest has to leave. Dropping it frees the seat.
pub type Seat = oneshot::Receiver<Infallible>;

/// Oldest first.
#[derive(Default)]
pub struct Guests(Vec<(IpAddr, oneshot::Sender<Infallible>)>);

impl Guests {
    pub fn seat(&mut self, address: IpAddr) -> Seat {
        let (kept, seat) = oneshot::channel();
        self.0.retain(|(_, guest)| !guest.is_closed());
        self.0.push((address.to_canonical(), kept));
        if self.0.len() > MAX_GUESTS {
            let mut counts: HashMap<IpAddr, usize> = HashMap::default();
            for (address, _) in &self.0 {
                *counts.entry(*address).or_default() += 1;
            }
            let most = counts.values().max();
            let oldest = self.0.iter().position(|(own, _)| counts.get(own) == most);
            self.0.remove(oldest.expect("some address has most"));
        }
        seat
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn a_crowd_displaces_its_own_oldest_and_not_an_older_node() {
        let mut guests = Guests::default();
        let mut seats = vec![guests.seat(IpAddr::from([10, 0, 0, 1]))];
        seats.extend((0..=MAX_GUESTS).map(|_| guests.seat(IpAddr::from([10, 0, 0, 2]))));
        let has_left = |&place: &usize| seats[place].try_recv() == Err(TryRecvError::Closed);
        assert_eq!(Vec::from_iter((0..MAX_GUESTS + 2).filter(has_left)), [1, 2]);
    }
}
