"""A semantic search, with tilewise's switch off and on.

Needs sentence-transformers, and downloads the model (90 MB) once.
"""

import timeit

from sentence_transformers import SentenceTransformer

import tilewise.torch as twt

QUERY = "Why is my loaf so dense?"
TOPICS = [
    "Knead the dough for longer and let it rise twice, or the bread will be heavy",
    "The night train to Vienna has sleeping cars",
    "Prune apple trees in late winter, while they are dormant and their shape is easy to see",
    "A flat tyre is quickest to mend with a spare tube",
    "Back up the database before each migration, and test now and then that it can be restored",
    "Owls hunt by sound",
    "Interest compounds",
    "A cello is tuned in fifths, an octave below the viola",
]
ENDINGS = [
    ".",
    ", they say.",
    ", as anyone who has tried it will tell you.",
    ", or so I have read.",
]
DOCUMENTS = [topic + ending for topic in TOPICS for ending in ENDINGS]


def report(switch: str, model: SentenceTransformer) -> None:
    in_one_batch = model.encode(DOCUMENTS)
    one_by_one = model.encode(DOCUMENTS, batch_size=1)
    changed = (in_one_batch != one_by_one).any(axis=1).sum()
    seconds = min(timeit.repeat(lambda: model.encode(DOCUMENTS), number=1, repeat=5))
    print(f"{switch:6}  {1e3 * seconds:9.0f}  {changed} of {len(DOCUMENTS)}")


def main() -> None:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    print("switch  time (ms)  embeddings that change with the batch")
    report("off", model)

    twt.enable()
    twt.pack_weights(model)
    report("on", model)

    print("Operators outside the promise:", twt.audit(model.encode, DOCUMENTS))
    scores = model.similarity(model.encode(QUERY), model.encode(DOCUMENTS))
    print(QUERY, DOCUMENTS[int(scores.argmax())])


if __name__ == "__main__":
    main()
