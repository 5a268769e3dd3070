//! Hash maps whose order may have effects. In tests it is the same in every process.

#[cfg(test)]
use foldhash::fast::FixedState as State;
#[cfg(not(test))]
use foldhash::fast::RandomState as State;

pub type HashMap<K, V> = std::collections::HashMap<K, V, State>;
pub type HashSet<T> = std::collections::HashSet<T, State>;
