//! The controller alone on real files, and several of them in the simulator's world.

mod churn;
mod failover;
mod membership;
mod rig;
mod single;
