//! Which connection serves which partitions.

use crate::client::{Address, Topic};

/// One connection to a leader. It has at least one partition.
pub struct Route<'a> {
    pub address: &'a Address,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Copy)]
pub enum Dealing {
    /// A partition has one connection, so a leader with few partitions gets fewer.
    Exclusive,
    /// The same, but surplus connections share partitions.
    Spread,
    /// Every connection has all of its leader's partitions.
    All,
}

/// Deals each leader's partitions out to its `connections`.
pub fn routes(topic: &Topic, connections: u16, dealing: Dealing) -> Vec<Route<'_>> {
    let mut routes = Vec::new();
    for leader in &topic.leaders {
        let led = &leader.partitions;
        let count = match dealing {
            Dealing::Exclusive => led.len().min(connections.into()),
            Dealing::Spread | Dealing::All => connections.into(),
        };
        routes.extend((0..count).map(|index| Route {
            address: &leader.address,
            partitions: match dealing {
                Dealing::All => led.clone(),
                _ => Vec::from_iter(led[index % led.len()..].iter().copied().step_by(count)),
            },
        }));
    }
    routes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{client::Leader, model::BrokerId};

    fn dealt(connections: u16, dealing: Dealing) -> Vec<(u16, Vec<i32>)> {
        let leader = |port, partitions: &[i32]| Leader {
            id: BrokerId(0),
            address: Address {
                host: "localhost".into(),
                port,
            },
            partitions: partitions.into(),
        };
        let topic = Topic {
            name: "t".into(),
            id: None,
            replication_factor: 1,
            leaders: vec![leader(1, &[0, 2, 3]), leader(2, &[1])],
        };
        let routes = routes(&topic, connections, dealing).into_iter();
        routes
            .map(|route| (route.address.port, route.partitions))
            .collect()
    }

    #[test]
    fn each_partition_goes_to_one_connection_of_its_leader() {
        let expected = [(1, vec![0, 3]), (1, vec![2]), (2, vec![1])];
        assert_eq!(dealt(2, Dealing::Exclusive), expected);
    }

    #[test]
    fn surplus_connections_can_share_partitions() {
        let expected = [(1, vec![0, 3]), (1, vec![2]), (2, vec![1]), (2, vec![1])];
        assert_eq!(dealt(2, Dealing::Spread), expected);
    }
}
