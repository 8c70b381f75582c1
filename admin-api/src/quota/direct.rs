//! Steps that the admin API takes on a fleet bucket itself, with no proxy between.

use penstock_engine::{algorithm, time::MILLISECOND};
use penstock_protocol::{
    Fingerprint,
    api::{SpendAction, SpendRefusal, Spent},
    quota::{Answer, Ask, Call, Quota, Settle, Step, Take, Verdict},
    sync::Balance,
};

use super::Service;

#[derive(Debug, thiserror::Error)]
#[error("the store of fleet counts did not answer ({0})")]
pub struct Unavailable(String);

impl Service {
    pub async fn balance(&self, quota: &Quota, key: Fingerprint) -> Result<Balance, Unavailable> {
        Ok(algorithm::balance(quota, &self.steps(quota, key, &[Step::Peek(1)]).await?))
    }

    /// Proxies must hear of it too, or they go on refusing from memory.
    pub async fn reset(&self, quota: &Quota, key: Fingerprint) -> Result<(), Unavailable> {
        self.steps(quota, key, &[Step::Reset]).await.map(drop)
    }

    pub async fn spend(
        &self,
        quota: &Quota,
        key: Fingerprint,
        action: SpendAction,
        take: Take,
    ) -> Result<Spent, Unavailable> {
        let charge = Step::Settle(Settle { owed: take.cost, ..Settle::default() });
        let steps: &[Step] = match action {
            SpendAction::Take => &[Step::Take(take)],
            SpendAction::Charge => &[charge, Step::Peek(1)],
            SpendAction::Peek => &[Step::Peek(take.cost)],
        };
        let answer = self.steps(quota, key, steps).await?;
        let refusal = match answer.verdict {
            Verdict::Granted => None,
            Verdict::NotYet => Some(SpendRefusal::OverLimit),
            Verdict::Banned => Some(SpendRefusal::Banned),
            Verdict::Never => Some(SpendRefusal::NeverFits),
        };
        Ok(Spent {
            allowed: refusal.is_none(),
            refusal,
            remaining: Some(answer.remaining),
            wait_ms: answer.wait.div_ceil(MILLISECOND),
            reset_ms: answer.reset.div_ceil(MILLISECOND),
        })
    }

    /// Applies the steps together, and returns the last one's answer.
    async fn steps(
        &self,
        quota: &Quota,
        key: Fingerprint,
        steps: &[Step],
    ) -> Result<Answer, Unavailable> {
        let asks = steps.iter().map(|&step| Ask(0, key, step)).collect();
        let reply = self.apply(&Call { quotas: vec![quota.clone()], asks }).await;
        let answer = reply.map_err(|error| Unavailable(error.to_string()))?.answers.pop().flatten();
        answer.ok_or_else(|| {
            Unavailable(self.readiness().err().unwrap_or("the server's log has the cause".into()))
        })
    }
}
