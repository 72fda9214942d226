use depute::{Answer, Child, Result, Runtime, async_trait};

/// A runtime that accepts every route and runs each attempt by calling the wrapped closure.
pub struct ClosureRuntime<F>(pub F);

#[async_trait]
impl<F, Fut> Runtime for ClosureRuntime<F>
where
    F: Fn(Child) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Answer>> + Send,
{
    async fn run(&self, child: Child) -> Result<Answer> {
        self.0(child).await
    }
}
