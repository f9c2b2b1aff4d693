/* Stretto from C. It needs the `stretto-recipes` library.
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
