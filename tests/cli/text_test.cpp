#include "tests/support/text.h"
#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

// Two small tokenizers, and no way to the hub.
struct TextWorkplace : Workplace {
  TextWorkplace() {
    write_vocabulary(*this, "a film is good bad none very . ,");
    write_byte_pairs(*this);
    std::string reviews = "sentence\tlabel\n";
    for (int i = 0; i < 48; ++i)
      reviews += formatted("{}{}\t{}\n", i % 3 == 0 ? "\"a film, is " : "very ",
                           i % 2 == 0 ? "good" : "bad", i % 2 == 0 ? "praise" : "none");
    write("reviews.tsv", reviews + "none\tnone\n");
    write("bert.json",
          R"({"model_type": "bert", "vocab_size": 14, "hidden_size": 16, "num_hidden_layers": 1,
        "num_attention_heads": 2, "intermediate_size": 16, "max_position_embeddings": 16})");
  }

  Variable offline{"HF_HUB_OFFLINE", "1"};
  Variable cache{"STRETTO_CACHE", *this / "cache"};
};

const std::string kFineTune =
    "sst2 data.train=reviews.tsv data.eval=reviews.tsv data.max_length=16 ";

TEST_CASE("a BERT pre-trains, fine-tunes, and predicts and exports once its sources are gone") {
  const TextWorkplace work;
  work.train(
      "bert-lamb model.tokenizer=wordpiece model.config=bert.json model.next_sentence=true "
      "data.train=reviews.tsv data.field=sentence data.max_length=16 max_duration=2ba");
  const std::string said = work.train(
      kFineTune +
      "model.pretrained=runs/bert-lamb optimizer.lr=2e-2 max_duration=10ep save_interval=10ep "
      "precision=fp32");  // so small a model's answers to new texts turn on the last digits
  CHECK(contains(said, "New weights, which need training: classifier.bias, classifier.weight."));
  CHECK(contains(said,
                 "\nlabel   predicted  text\npraise  praise     \"a film, is good\nnone    none    "
                 "   very bad\n"));

  work.shell("rm -r runs/bert-lamb wordpiece bert.json && mv runs/sst2 moved");
  const std::string long_text =
      "good good good good good good good good good good good good good good good good";
  work.write("new.txt", "very good\r\n\r\nA film is BAD\r\n" + long_text);
  CHECK(work.run("predict moved new.txt")
            .out.starts_with("praise\tvery good\nnone\tA film is BAD\npraise\tgood"));
  CHECK(
      work.run("predict moved --json " + work.write("new.csv", "id,Sentence\n\"1, 2\",very bad\n"))
          .out.starts_with(R"({"input":"\"1, 2\",very bad","label":"none")"));
  CHECK(number_in(work.run("eval moved --json").out, "eval/accuracy") > 0.95);
  CHECK(work.run("export moved exported").status == 0);
  CHECK(contains(work.read("exported/config.json"), R"("1": "praise")"));
  work.check_refused("export moved exported", "not empty");
  work.check_refused("generate moved", "the architecture \"bert\"");
  work.write("lines.txt",
             "\xEF\xBB\xBF"
             "A film\r\n\ngood good good\tbad");
  CHECK(work.run("tokenize exported --max-length 6 < lines.txt").out ==
        "2 5 6 3\n2 3\n2 8 8 3 9 3\n");
}

TEST_CASE("a DistilBERT pre-trains, fine-tunes through LoRA, predicts and exports") {
  const TextWorkplace work;
  work.write(
      "masked.yaml",
      "model: {name: distilbert_pretraining, tokenizer: wordpiece, config: {dim: 16, n_layers: 1, "
      "n_heads: 2, hidden_dim: 16, max_position_embeddings: 16, initializer_range: 0.2}}\n"
      "data: {name: text, train: reviews.tsv, field: sentence, batch_size: 4}\noptimizer: "
      "adamw\nmax_duration: "
      "2ba\n");
  work.train("masked.yaml");
  work.train(
      kFineTune +
      "'model={name: text_classifier, pretrained: runs/masked, dropout: 0}' algorithms=[lora] "
      "optimizer.lr=2e-2 max_duration=10ep save_interval=10ep");
  work.write("new.txt", "very good\nvery bad\n");
  CHECK(work.run("predict runs/sst2 new.txt").out == "praise\tvery good\nnone\tvery bad\n");
  CHECK(work.run("export runs/sst2 exported").status == 0);
  CHECK(contains(work.read("exported/config.json"), "DistilBertForSequenceClassification"));
  work.check_refused(
      "train masked.yaml 'model={name: masked_lm, pretrained: exported, next_sentence: true}'",
      "\"distilbert\" has no head for next sentences");
}

TEST_CASE("a GPT-2 learns a text with the fast recipe") {
  const TextWorkplace work;
  std::string text;
  while (text.size() < 3000) text += "one twö.";
  work.write("text.txt", text);
  const std::string recipe =
      "gpt2-tiny-fast model.tokenizer=bpe 'model.config={n_embd: 32, n_layer: 1, n_positions: 16}' "
      "data.train=text.txt data.max_length=16 max_duration=5ep --json ";
  CHECK(number_in(work.train(recipe), "eval/perplexity") < 1.6);  // of 9 bytes
}

TEST_CASE("a tiny Qwen3 learns a text through a sampled softmax") {
  const TextWorkplace work;
  std::string text;
  while (text.size() < 3000) text += "one twö.";
  work.write("text.txt", text);
  const std::string recipe =
      "qwen3-tiny-fast model.tokenizer=bpe 'algorithms=[{name: sampled_softmax, samples: 16}]' "
      "data.train=text.txt data.max_length=16 max_duration=5ep --json ";
  CHECK(number_in(work.train(recipe), "eval/perplexity") < 1.6);
}

TEST_CASE("a GPT-2 learns a text, resumes bit for bit, and generates it, exported too") {
  const TextWorkplace work;
  std::string text;
  while (text.size() < 1500) text += "one twö.";
  work.write("text.txt", text);
  const std::string recipe =
      "gpt2-tiny model.tokenizer=bpe 'model.config={n_embd: 32, n_layer: 1, n_positions: 16}' "
      "model.dropout=0.05 data.train=text.txt data.max_length=16 optimizer.lr=1e-2 "
      "max_duration=4ep save_num_checkpoints_to_keep=-1 --json ";
  CHECK(number_in(work.train(recipe), "eval/perplexity") < 1.6);  // of 9 bytes
  const std::string weights = work.read("runs/gpt2-tiny/model.safetensors");
  work.shell("rm -r bpe runs/gpt2-tiny/checkpoints/ep4*");
  work.train("runs/gpt2-tiny/config.yaml autoresume=true");
  CHECK(work.read("runs/gpt2-tiny/model.safetensors") == weights);

  work.run("export runs/gpt2-tiny exported");
  for (const std::string model : {"runs/gpt2-tiny", "exported"})
    CHECK(work.run("generate " + model + " --prompt one --max-tokens 15 --temperature 0").out ==
          "one twö.one twö.\n");
  work.check_refused("predict runs/gpt2-tiny text.txt", "Use generate");
  work.check_refused("generate exported --prompt 'this is more than sixteen bytes'",
                     "16 positions");
}

TEST_CASE("bad input for a model of text is refused by name") {
  const TextWorkplace work;
  const std::string scratch =
      "train " + kFineTune +
      "model.pretrained=null model.config=bert.json model.tokenizer=wordpiece ";
  work.check_refused("train sst2", "Get GLUE's SST-2 from");
  work.check_refused("train " + kFineTune + "model.pretrained=owner/absent", "HF_HUB_OFFLINE");
  work.check_refused("train " + kFineTune + "model.pretrained=null", "a tokenizer");
  work.check_refused(scratch + "data.text=review", "no column 'review'");
  work.check_refused(scratch + "data.max_length=17", "at most the model's 16 positions");
  work.check_refused(scratch + "model.tokenizer=bpe", "261 tokens");
  work.check_refused(scratch + "'model.config={hiden_size: 8}'",
                     "Did you mean 'model.config.hidden_size'");
  work.check_refused(scratch + "'model.config={hidden_size: 0}'",
                     "model.config.hidden_size must be from 1");
  work.check_refused(scratch + "model.config=" + work.write("t5.json", R"({"model_type": "t5"})"),
                     "model_type \"t5\", which is unknown. The known ones are: bert, gpt2");
  work.check_refused(scratch + "model.config=" + fixture_path("tiny/gpt2"),
                     "The model text_classifier takes any family");
  work.check_refused("train " + kFineTune + "model=text_classifier", "Set pretrained, or config");
  work.check_refused(scratch + "model=mlp", "data.text must be left out");
  work.check_refused(
      scratch + "data.train=" + work.write("broken.tsv", "sentence\tlabel\né\t0\n\xFF\t1\n"),
      "line 3: this is not valid UTF-8");
  work.check_refused("train gpt2-tiny data.train=reviews.tsv model=mlp",
                     "'mlp' needs a label for each sample");
}

}  // namespace
}  // namespace stretto::testing
