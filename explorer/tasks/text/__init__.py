"""Question answering by a causal language model. Only this folder imports transformers, peft and rouge_score."""
