//! The outcomes of a request's items, of which a handler refuses some and the controller decides
//! the rest.

use super::cluster::Refusal;

/// In the order of the request, the handler's own refusals.
pub(super) struct Outcomes(Vec<Option<Refusal>>);

impl Outcomes {
    /// Also returns what the controller is to be asked.
    pub fn split<T>(items: impl Iterator<Item = Result<T, Refusal>>) -> (Vec<T>, Self) {
        let mut passed = Vec::new();
        let refusals = items.map(|item| item.map(|item| passed.push(item)).err());
        let refusals = Self(refusals.collect());
        (passed, refusals)
    }

    /// Puts the controller's answers in their places.
    pub fn join<E: Into<Refusal>>(
        self,
        answers: impl IntoIterator<Item = Result<(), E>>,
    ) -> impl Iterator<Item = Result<(), Refusal>> {
        let mut answers = answers.into_iter();
        self.0.into_iter().map(move |refusal| match refusal {
            Some(refusal) => Err(refusal),
            None => (answers.next().expect("each item is answered")).map_err(Into::into),
        })
    }
}
