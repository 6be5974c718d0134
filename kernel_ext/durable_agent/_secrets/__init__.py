"""The one rule for secrets: `rule` says what is one, `known` finds them, `masking` hides them."""
