"""Save one of Hugging Face's pretrained models as a SavedModel: NAME FOLDER

It needs TensorFlow, tf_keras and transformers 4.49. Every batch size and length is dynamic.
"""

import os
import sys

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
import transformers

TOKENS = tf.TensorSpec([None, None], tf.int32)


def as_transformers_saves_it(model):
    return model, tf.function(model.serving).get_concrete_function(model.input_signature)


def with_signature(model, function, **specs):
    return model, tf.function(function).get_concrete_function(**specs)


def distilbert():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return as_transformers_saves_it(
        transformers.TFDistilBertForSequenceClassification.from_pretrained(name)
    )


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return as_transformers_saves_it(transformers.TFBertModel.from_pretrained(name))


def distilgpt2_step():
    model = transformers.TFGPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    def step(input_ids, attention_mask, past):
        result = model(input_ids, past_key_values=tf.unstack(past), attention_mask=attention_mask)
        return {"logits": result.logits, "present": tf.stack(result.past_key_values)}

    past = tf.TensorSpec([6, 2, None, 12, None, 64])
    return with_signature(model, step, input_ids=TOKENS, attention_mask=TOKENS, past=past)


def distilgpt2_generate():
    model = transformers.TFGPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    def generate(input_ids, attention_mask):
        options = {"max_new_tokens": 6, "pad_token_id": model.config.eos_token_id}
        return {"sequences": model.generate(input_ids, attention_mask=attention_mask, **options)}

    # transformers sizes the cache in Python, from the prompt's length.
    prompt = tf.TensorSpec([None, 8], tf.int32)
    return with_signature(model, generate, input_ids=prompt, attention_mask=prompt)


def whisper_tiny():
    model = transformers.TFWhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    # Its default signature stacks keys of two lengths, which fails in TensorFlow itself.
    model.config.use_cache = False
    return as_transformers_saves_it(model)


def wav2vec2():
    return as_transformers_saves_it(
        transformers.TFWav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    )


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    model, signature = globals()[name]()
    holder = tf.Module()
    holder.weights = list(model.weights)  # Keras would trace each layer's call as well.
    tf.saved_model.save(holder, folder, signature)
