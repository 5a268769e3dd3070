mod limits;
mod rig;
mod simulation;
mod stories;
