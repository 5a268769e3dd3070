//! What the cores of a node share.

use super::coordinators::LagBoard;

#[derive(Clone)]
pub struct Commons {
    pub(super) lag_board: LagBoard,
}

impl Commons {
    pub fn new(cores: usize) -> Self {
        Self {
            lag_board: LagBoard::new(cores),
        }
    }
}
