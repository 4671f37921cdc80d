"""TF-IDF of word 1- and 2-grams and character 2- to 5-grams, and a linear SVM."""

import numpy as np
from protocol import dispatch_job
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC


def create_pipeline(classifier):
    word_vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    character_vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
    )
    return make_pipeline(make_union(word_vectorizer, character_vectorizer), classifier)


def train(texts, labels, test):
    return (
        create_pipeline(LinearSVC())
        .fit(texts, [label for (label,) in labels])
        .predict(test)
        .tolist()
    )


def compute_macro_f1(train, dev, test):
    """Each split is (texts, lists of labels). Each label's threshold is tuned on `dev`."""
    encode = MultiLabelBinarizer().fit(train[1]).transform
    model = create_pipeline(OneVsRestClassifier(LinearSVC(C=0.1))).fit(train[0], encode(train[1]))
    thresholds = []
    for gold, scores in zip(encode(dev[1]).T, model.decision_function(dev[0]).T, strict=True):
        precision, recall, candidate_thresholds = precision_recall_curve(gold, scores)
        thresholds.append(
            candidate_thresholds[np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])]
        )
    return f1_score(
        encode(test[1]), model.decision_function(test[0]) >= thresholds, average="macro"
    )


dispatch_job(train=train, macro_f1=compute_macro_f1)
