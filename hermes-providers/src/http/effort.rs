//! How hard a model thinks.

use std::str::FromStr;

use crate::ProviderError;

/// How much a reasoning model thinks before it answers. Each format maps this to its own setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// Not at all, where the model allows that.
    None,
    /// The least that is not none.
    Minimal,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
    /// More than high.
    XHigh,
    /// As much as the model can.
    Max,
}

impl ReasoningEffort {
    const ALL: [Self; 7] =
        [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    /// The name in lower case, which [`FromStr`] reads.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }

    /// The same as a number of tokens, for models that take a budget.
    pub(crate) fn budget(self) -> u32 {
        match self {
            Self::None => 0,
            Self::Minimal => 1024,
            Self::Low => 4096,
            Self::Medium => 8192,
            Self::High => 16_384,
            Self::XHigh | Self::Max => 24_576,
        }
    }
}

impl FromStr for ReasoningEffort {
    type Err = ProviderError;

    fn from_str(name: &str) -> Result<Self, ProviderError> {
        let named = |effort: &Self| effort.as_str().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            ProviderError::bad_request(format!(
                "unknown reasoning effort {name:?}; use one of {known}"
            ))
        })
    }
}
