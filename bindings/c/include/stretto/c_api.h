/* Stretto from C. It needs the `stretto-recipes` library, or the shared `stretto-c`. A model from
 * `stretto_model_open_keywords` needs only `stretto`.
 *
 * No function throws, prints or exits. One thread at a time may use a trainer, except to cancel it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What a call came to. After any but STRETTO_OK, `stretto_last_error` says why. */
typedef enum stretto_status {
  STRETTO_OK = 0,
  STRETTO_BAD_INPUT = 1,     /**< A recipe, an argument, a batch or a file can't be used. */
  STRETTO_OUT_OF_MEMORY = 2, /**< The limit or the system refused a request. */
  STRETTO_FAILED = 3         /**< Anything else. */
} stretto_status;

/** The type of a tensor's values. */
typedef enum stretto_dtype {
  STRETTO_F32 = 0,
  STRETTO_I64 = 1,
  STRETTO_I32 = 2,
  STRETTO_U8 = 3
} stretto_dtype;

/** Row-major values in the host's memory. They are not copied, changed, or kept after the call. */
typedef struct stretto_tensor {
  const char* name; /**< "inputs", "labels", or another that the model reads. */
  const void* data;
  stretto_dtype dtype;
  int rank;
  const int64_t* shape; /**< The number of samples comes first. */
} stretto_tensor;

/** What the host supplies. Start from `{sizeof(stretto_options)}`: every zero is a default. */
typedef struct stretto_options {
  size_t size;                                 /**< Of this struct, so that it can grow. */
  int threads;                                 /**< By default, as many as the process may use. */
  void* user;                                  /**< Passed to the three functions. */
  void (*log)(void* user, const char* line);   /**< Gets warnings and notes. */
  void* (*allocate)(void* user, size_t bytes); /**< Aligned to 64 bytes, or null. */
  void (*deallocate)(void* user, void* data, size_t bytes); /**< Any thread may call these two. */
  const void* checkpoint; /**< What `stretto_save` gave, to go on from. */
  size_t checkpoint_size;
  uint64_t
      memory_limit; /**< A cap in bytes on tensors and workspace, unless a recipe sets its own. */
} stretto_options;

/** A model with its optimizer, its schedule and its methods. */
typedef struct stretto_trainer stretto_trainer;

/** The message of this thread's last failure. It lasts until the next one. */
const char* stretto_last_error(void);

/** Builds a trainer from a recipe: YAML text, a file's path or a built-in name. `options` may be
 * null. Unless the recipe asks, it has no loggers and writes no files. */
stretto_status stretto_create(const char* recipe, const stretto_options* options,
                              stretto_trainer** trainer);
/** Frees a trainer, which may be null. */
void stretto_destroy(stretto_trainer* trainer);

/** Trains on one batch of `count` tensors or, if that is 0, on the next of the recipe's data. Sets
 * `*more`, unless it is null, to whether the run goes on. After a failure it can be called again.
 */
stretto_status stretto_step(stretto_trainer* trainer, const stretto_tensor* batch, size_t count,
                            int* more);
/** Trains on the recipe's data until the run ends or is cancelled. */
stretto_status stretto_fit(stretto_trainer* trainer);
/** Pauses the run after its present or next batch. Any thread, and a signal handler, may call it.
 */
void stretto_cancel(stretto_trainer* trainer);

/** Scores the model on a batch or, if `count` is 0, on the recipe's held-out data. */
stretto_status stretto_evaluate(stretto_trainer* trainer, const stretto_tensor* batch,
                                size_t count);
/** A result of the last step or evaluation, such as "train/loss" or "eval/accuracy", or "batch":
 * the steps done, which tells whether one that failed has counted. */
stretto_status stretto_metric(const stretto_trainer* trainer, const char* name, double* value);
/** Writes the model's outputs, such as logits [samples, classes], which must number `size`. */
stretto_status stretto_predict(stretto_trainer* trainer, const stretto_tensor* batch, size_t count,
                               float* outputs, size_t size);

/** Hands a checkpoint's bytes to `write`, once. They last only for that call. */
stretto_status stretto_save(const stretto_trainer* trainer,
                            void (*write)(void* user, const void* bytes, size_t size), void* user);

/** A trained model that predicts from the host's own buffers. Its scores are each class's
 * probability, or else its values, and `size` must be their number. Several threads may predict at
 * once, but one that pushes, adapts or destroys must be alone. */
typedef struct stretto_model stretto_model;

/** One channel of sound from -1 to 1, at any rate. */
typedef struct stretto_recording {
  const float* samples;
  size_t count;
  int sample_rate;
  const char* label; /**< Its class's name, for adapting. */
} stretto_recording;

/** Opens what `stretto predict` does: a run, a checkpoint, or a hub's model. `options` may be null.
 */
stretto_status stretto_model_open(const char* path, const stretto_options* options,
                                  stretto_model** model);
/** Opens the model.safetensors of an `audio` run alone, which keeps a static program small. */
stretto_status stretto_model_open_keywords(const char* path, const stretto_options* options,
                                           stretto_model** model);
/** Frees a model, which may be null. */
void stretto_model_destroy(stretto_model* model);

/** The number of classes, which is 0 for a model of values. */
size_t stretto_model_classes(const stretto_model* model);
/** A class's name, which lasts as long as the model; or null if there is no such class. */
const char* stretto_model_class_name(const stretto_model* model, size_t index);
/** For a model of series: the name of the channel that it takes at this place, or null past the
 * last. */
const char* stretto_model_channel_name(const stretto_model* model, size_t index);
/** In hertz, for a model of sound; otherwise 0. */
int stretto_model_sample_rate(const stretto_model* model);

/** Scores a batch as the module takes it: normalised images, series [samples, channels, steps], or
 * token ids with their "lengths". */
stretto_status stretto_model_predict(const stretto_model* model, const stretto_tensor* batch,
                                     size_t count, float* scores, size_t size);
/** Scores rows of a table, or texts. `cells` is [rows][count], under `count` columns' names. A
 * model of windows gives scores for each window that the rows hold. */
stretto_status stretto_model_predict_rows(const stretto_model* model, const char* const* columns,
                                          size_t count, const char* const* cells, size_t rows,
                                          float* scores, size_t size);
/** Scores a recording, or the loudest part of a long one. */
stretto_status stretto_model_predict_sound(const stretto_model* model,
                                           const stretto_recording* recording, float* scores,
                                           size_t size);
/** Takes the next `steps` of a stream: sound at the model's rate, or a series' [steps][channels].
 * `on_scores` gets the last window's every `hop` steps, with the number of steps so far. Another
 * hop starts another stream. */
stretto_status stretto_model_push(
    stretto_model* model, const float* values, size_t steps, size_t channels, size_t hop,
    void (*on_scores)(void* user, const float* scores, size_t size, int64_t end), void* user);

/** Trains a model of sound on a few recordings, for so many batches of 8. About 100 suit a new
 * speaker. Give some of each class, or it may forget the others. After a failure, the model is as
 * it was. */
stretto_status stretto_model_adapt(stretto_model* model, const stretto_recording* recordings,
                                   size_t count, int batches);
/** Writes a model of sound as a file for `stretto_model_open_keywords`, whole or not at all. */
stretto_status stretto_model_save(const stretto_model* model, const char* path);

/** A causal language model with its tokenizer and, in a chat, the conversation so far. One thread
 * at a time may use it. */
typedef struct stretto_generator stretto_generator;

/** Opens a hub name, a folder or a run. `settings` is null, or YAML with the keys of C++'s
 * `TextGeneratorOptions`, such as "{chat: true, temperature: 0}". `options` may be null. */
stretto_status stretto_generator_create(const char* model, const char* settings,
                                        const stretto_options* options,
                                        stretto_generator** generator);
/** Frees a generator, which may be null. */
void stretto_generator_destroy(stretto_generator* generator);

/** Goes on from the prompt or, in a chat, answers it. `on_text` gets the new text as it comes, in
 * whole UTF-8 characters that last only for that call. It returns 0 to go on. */
stretto_status stretto_generate(stretto_generator* generator, const char* prompt,
                                int (*on_text)(void* user, const char* text, size_t size),
                                void* user);
/** Forgets a chat's conversation, but for its system prompt. */
stretto_status stretto_generator_clear(stretto_generator* generator);

#ifdef __cplusplus
}
#endif
