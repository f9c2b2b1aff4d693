/* Trains from C on batches in the program's own memory, then goes on from a checkpoint. */
#include <stdio.h>
#include <stdlib.h>
#include <stretto/c_api.h>
#include <string.h>

enum { kSamples = 128 };

static const char* const kRecipe =
    "model: {name: mlp, hidden: [32]}\n"
    "data: {name: host, input_shape: [2], num_classes: 2}\n"
    "optimizer: {name: adamw, lr: 0.02}\n"
    "scheduler: linear\n"
    "max_duration: 500ba\n"
    "memory_limit: 4MiB\n";

static float points[kSamples][2];
static int64_t labels[kSamples];
static const int64_t kShape[] = {kSamples, 2};
static const stretto_tensor kBatch[] = {{"inputs", points, STRETTO_F32, 2, kShape},
                                        {"labels", labels, STRETTO_I64, 1, kShape}};

/* Is a point inside a circle? */
static void draw_batch(void) {
  for (int i = 0; i < kSamples; ++i) {
    const float x = points[i][0] = (float)(rand() % 4001) / 1000 - 2;
    const float y = points[i][1] = (float)(rand() % 4001) / 1000 - 2;
    labels[i] = x * x + y * y < 2;
  }
}

static void check(stretto_status status) {
  if (status == STRETTO_OK) return;
  fprintf(stderr, "%s\n", stretto_last_error());
  exit(1);
}

static void keep(void* user, const void* bytes, size_t size) {
  stretto_options* options = user;
  void* copy = malloc(size);
  if (copy == NULL) exit(1);
  options->checkpoint = memcpy(copy, bytes, size);
  options->checkpoint_size = size;
}

int main(void) {
  stretto_options options = {.size = sizeof options, .threads = 1};
  stretto_trainer* trainer = NULL;
  check(stretto_create(kRecipe, &options, &trainer));
  for (int step = 0; step < 200; ++step) {
    draw_batch();
    check(stretto_step(trainer, kBatch, 2, NULL));
  }
  check(stretto_save(trainer, keep, &options));
  stretto_destroy(trainer);

  check(stretto_create(kRecipe, &options, &trainer));
  free((void*)options.checkpoint);
  for (int more = 1; more; draw_batch()) check(stretto_step(trainer, kBatch, 2, &more));

  double accuracy = 0;
  float logits[kSamples][2];
  check(stretto_evaluate(trainer, kBatch, 2));
  check(stretto_metric(trainer, "eval/accuracy", &accuracy));
  check(stretto_predict(trainer, kBatch, 1, logits[0], sizeof logits / sizeof(float)));
  printf("accuracy on new points: %.3f\n", accuracy);
  printf("(%.2f, %.2f) is %s\n", points[0][0], points[0][1],
         logits[0][1] > logits[0][0] ? "inside" : "outside");
  stretto_destroy(trainer);
  return accuracy > 0.95 ? 0 : 1;
}
