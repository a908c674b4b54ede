use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sendoff_core::{Difference, Failure, Rule, RuleService, Runner};

type Call<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// A [`RuleService`] with its type erased.
pub(super) trait DynRuleService: Send + Sync {
    fn runner(&self) -> Runner;
    fn target(&self) -> &str;
    fn target_of<'a>(&'a self, name: &'a str) -> Call<'a, Option<String>>;
    fn names<'a>(&'a self, prefix: &'a str) -> Call<'a, Vec<String>>;
    fn compare<'a>(&'a self, rule: &'a Rule) -> Call<'a, Vec<Difference>>;
    fn put<'a>(&'a self, rule: &'a Rule, differences: &'a [Difference]) -> Call<'a, ()>;
    fn remove<'a>(&'a self, name: &'a str) -> Call<'a, ()>;
}

impl<S: RuleService> DynRuleService for S {
    fn runner(&self) -> Runner {
        RuleService::runner(self)
    }

    fn target(&self) -> &str {
        RuleService::target(self)
    }

    fn target_of<'a>(&'a self, name: &'a str) -> Call<'a, Option<String>> {
        RuleService::target_of(self, name).boxed()
    }

    fn names<'a>(&'a self, prefix: &'a str) -> Call<'a, Vec<String>> {
        RuleService::names(self, prefix).boxed()
    }

    fn compare<'a>(&'a self, rule: &'a Rule) -> Call<'a, Vec<Difference>> {
        RuleService::compare(self, rule).boxed()
    }

    fn put<'a>(&'a self, rule: &'a Rule, differences: &'a [Difference]) -> Call<'a, ()> {
        RuleService::put(self, rule, differences).boxed()
    }

    fn remove<'a>(&'a self, name: &'a str) -> Call<'a, ()> {
        RuleService::remove(self, name).boxed()
    }
}
