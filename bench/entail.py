"""Scores [premise, claim] pairs from standard input by entailment. Needs torch and transformers."""

import json
import sys

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "facebook/bart-large-mnli"


def main():
    tokenizer, model = (
        AutoTokenizer.from_pretrained(NAME),
        AutoModelForSequenceClassification.from_pretrained(NAME),
    )
    scores = []
    with torch.inference_mode():
        for premise, claim in json.load(sys.stdin):
            given = tokenizer(
                premise, claim[:1000], truncation="only_first", max_length=768, return_tensors="pt"
            )
            scores.append(model(**given).logits.softmax(-1)[0, model.config.label2id["entailment"]].item())
    json.dump(scores, sys.stdout)


if __name__ == "__main__":
    main()
