/* Adapts a keyword model to a new speaker, on the device and under a cap.
 *
 *   adapt_keywords runs/audio/model.safetensors adapted.safetensors RATE yes/1.raw no/1.raw ...
 *
 * Each recording is 16-bit samples as a microphone gives them, in a folder named after its word:
 * `arecord -t raw -f S16_LE -r RATE -d 1 yes/1.raw`. It scores any after a `--`, before and after.
 */
#include <stdio.h>
#include <stdlib.h>
#include <stretto/c_api.h>
#include <string.h>

enum { kMostSeconds = 4, kMostRecordings = 256, kMostClasses = 256, kBatches = 100 };

static void stop(const char* problem, const char* detail) {
  fprintf(stderr, "%s%s\n", problem, detail);
  exit(1);
}

static void check(stretto_status status) {
  if (status != STRETTO_OK) stop(stretto_last_error(), "");
}

/* The label points into `path`, whose last slash becomes its end. */
static stretto_recording read_recording(char* path, int rate) {
  FILE* file = fopen(path, "rb");
  char* slash = strrchr(path, '/');
  if (file == NULL || slash == NULL || fseek(file, 0, SEEK_END) != 0)
    stop("can't read a word's recording at ", path);
  const long count = ftell(file) / (long)sizeof(int16_t);
  if (count < 1 || count / kMostSeconds > rate || fseek(file, 0, SEEK_SET) != 0)
    stop("empty or too long: ", path);
  float* samples = calloc(count, sizeof *samples);
  int16_t sample = 0;
  for (long i = 0; samples != NULL && i < count && fread(&sample, sizeof sample, 1, file) == 1; ++i)
    samples[i] = (float)sample / 32768;
  fclose(file);
  *slash = 0;
  slash = strrchr(path, '/');
  return (stretto_recording){samples, count, rate, slash != NULL ? slash + 1 : path};
}

static int count_right(const stretto_model* model, const stretto_recording* recordings, int count) {
  const size_t classes = stretto_model_classes(model);
  float scores[kMostClasses];
  int right = 0;
  if (classes > kMostClasses) stop("the model has too many words", "");
  for (int i = 0; i < count; ++i) {
    check(stretto_model_predict_sound(model, &recordings[i], scores, classes));
    size_t best = 0;
    for (size_t word = 1; word < classes; ++word) best = scores[word] > scores[best] ? word : best;
    right += strcmp(stretto_model_class_name(model, best), recordings[i].label) == 0;
  }
  return right;
}

int main(int argc, char** argv) {
  static stretto_recording recordings[kMostRecordings];
  if (argc < 5 || argc > kMostRecordings)
    stop("usage: adapt_keywords MODEL NEW_MODEL RATE WORD/FILE... [-- WORD/FILE...]", "");
  int count = 0;
  int to_learn = argc - 4;
  for (int i = 4; i < argc; ++i) {
    if (strcmp(argv[i], "--") == 0) to_learn = count;
    else recordings[count++] = read_recording(argv[i], (int)strtol(argv[3], NULL, 10));
  }

  const stretto_options options = {.size = sizeof options, .threads = 1, .memory_limit = 8 << 20};
  stretto_model* model = NULL;
  check(stretto_model_open_keywords(argv[1], &options, &model));
  const int before = count_right(model, recordings + to_learn, count - to_learn);
  check(stretto_model_adapt(model, recordings, to_learn, kBatches));
  check(stretto_model_save(model, argv[2]));
  printf("Of %d other recordings, it knew %d before, and knows %d now.\n", count - to_learn, before,
         count_right(model, recordings + to_learn, count - to_learn));
  stretto_model_destroy(model);
  for (int i = 0; i < count; ++i) free((void*)recordings[i].samples);
  return 0;
}
