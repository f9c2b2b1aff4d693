#include "tests/fuzz/parsers.h"

#include <stretto/stretto.h>

#include "base/files.h"
#include "data/chat/jinja/template.h"
#include "recipes/recipe.h"
#include "trainer/judging/assessment.h"

namespace stretto::testing {
namespace {

using Seeds = std::vector<std::string>;
using namespace std::string_literals;

std::string as_file(const std::string& path, const std::string& bytes) {
  detail::OutputFile(path).write(bytes);
  return path;
}

TrainerOptions tiny_run() {
  const nn::Module net = nn::initialize(nn::Sequential{nn::Linear(2, 2), nn::BatchNorm(2)}, 0);
  return {.model = classifier(net),
          .train = data::Loader(data::from_tensors(eye(2), tensor({0, 1})), {.prefetch = 0}),
          .optimizer = optim::AdamW(net.parameters()),
          .algorithms = {algorithms::EMA({.half_life = 2_ba}), algorithms::GhostBatchNorm()},
          .max_duration = 3_ba};
}

Seeds checkpoints() {
  Trainer trainer(tiny_run());
  trainer.step();
  // Without its checksum, a changed checkpoint gets as far as the parsers behind that.
  Metadata metadata;
  const NamedTensors tensors = decode_safetensors(trainer.checkpoint_bytes(), &metadata);
  std::erase_if(metadata, [](const auto& entry) { return entry.first.ends_with("checksum"); });
  return {trainer.checkpoint_bytes(), encode_safetensors(tensors, metadata)};
}

void resume(const std::string& bytes, const std::string& /*folder*/) {
  TrainerOptions options = tiny_run();
  options.load_bytes = bytes;
  Trainer(options).step();
}

Seeds tables() {
  return {"on,ok,label\n2024-03-25 10:00,yes,a\n13/02/24,No,b\n5 Mar 2024,,a\n",
          "zone,n,label\ncoast,1,007\nIsland,2,7\n,3,-1\n",
          "x,y,label\n1,2.5,a\n\"3\",NA,\"b, c\"\n",
          "\xEF\xBB\xBFsep=;\r\nx;y;label\r\n1,5;2;a\r\n3;4;b",
          "x\ty\tlabel\n1\t2\t0\n3\t4\t1\n",
          "{\"x\": 1, \"label\": \"a\"}\n{\"x\": 2.5, \"label\": \"b\"}\n",
          "\xFF\xFEx\0,\0l\0a\0b\0e\0l\0\n\0001\0,\0a\0\n\0002\0,\0b\0"s};
}

void encode_table(const std::string& bytes, const std::string& folder) {
  const data::Table table = data::read_table(as_file(folder + "/table", bytes), {}, {"label"});
  const data::TableEncoder encoder = data::TableEncoder::fit({.label = "label"}, table);
  data::TableEncoder::from_json(encoder.to_json()).encode(table).get({0});
}

void encode_label_sets(const std::string& bytes, const std::string& folder) {
  const data::Table table = data::read_table(as_file(folder + "/table", bytes), {}, {"label"});
  data::TableEncoder::fit(
      {.label = "label", .task = data::Task::multilabel, .embeds_categories = true}, table)
      .encode(table)
      .get({0});
}

void read_tagged(const std::string& bytes, const std::string& folder) {
  for (const data::TaggedSentence& sentence : data::read_conll(as_file(folder + "/words", bytes)))
    data::entities_in(sentence.tags);
}

Seeds assessments() {
  return {detail::Assessment{
      .scores = {{"loss", 1}},
      .classes = {{"a", 1, 1, 1}},
      .confusion = {{1}},
      .roc = {{0, 1}},
      .mistakes = {
          {}}}.to_json()};
}

// The first byte picks the form. A zero parts vocab.json from merges.txt.
data::Tokenizer load_tokenizer(const std::string& bytes, const std::string& folder) {
  const std::string rest = bytes.substr(std::min<std::size_t>(bytes.size(), 1));
  if (!bytes.starts_with('w') && !bytes.starts_with('b')) return data::Tokenizer::from_json(rest);
  const std::string own = folder + "/" + bytes[0];
  detail::make_folder(own);
  const std::size_t cut = std::min(rest.find('\0'), rest.size());
  as_file(own + (bytes[0] == 'w' ? "/vocab.txt" : "/vocab.json"), rest.substr(0, cut));
  if (bytes[0] == 'b') as_file(own + "/merges.txt", rest.substr(std::min(cut + 1, rest.size())));
  return data::Tokenizer::load(own);
}

Seeds tokenizers() {
  std::string byte_pairs = R"(b{"ab":256,"<|endoftext|>":257)";
  for (int byte = 0, unprintable = 256; byte < 256; ++byte) {
    const bool is_shown = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    byte_pairs += formatted(R"(,"\u{:04x}":{})", is_shown ? byte : unprintable++, byte);
  }
  const std::string unigram =
      R"(j{"normalizer":{"type":"Precompiled","precompiled_charsmap":"CAAAAACAAQBhAQAAeAA="},"pre_tokenizer":{"type":"WhitespaceSplit"},)"
      R"("model":{"type":"Unigram","unk_id":0,"vocab":[["?",0],["a",-1.5],["ab",-2],["b",-1]]}})";
  const std::string word_pieces =
      R"(j{"added_tokens":[{"id":0,"content":"[UNK]","special":true}],"normalizer":{"type":"BertNormalizer","lowercase":true},)"
      R"("pre_tokenizer":{"type":"BertPreTokenizer"},"post_processor":{"type":"BertProcessing","sep":["s",1],"cls":["c",2]},)"
      R"("model":{"type":"WordPiece","unk_token":"[UNK]","vocab":{"[UNK]":0,"s":1,"c":2,"ab":3,"##c":4}}})";
  const std::string byte_fallback =
      R"(j{"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"_"},{"type":"Replace","pattern":{"Regex":"\\s+"},"content":"_"}]},)"
      R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Metaspace","replacement":"_","prepend_scheme":"first"},{"type":"Digits"},)"
      R"json({"type":"Split","pattern":{"Regex":"(?i:a)\\p{L}{1,3}(?!c)"},"behavior":"MergedWithNext","invert":true}]},)json"
      R"("decoder":{"type":"Sequence","decoders":[{"type":"Replace","pattern":{"String":"_"},"content":" "},{"type":"ByteFallback"},{"type":"Fuse"},)"
      R"({"type":"Strip","content":" ","start":1,"stop":0}]},"model":{"type":"BPE","unk_token":"?","fuse_unk":true,"byte_fallback":true,)"
      R"("vocab":{"?":0,"_":1,"a":2,"_a":3,"<0x62>":4},"merges":[["_","a"]]}})";
  return {"w[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nab\n##c\n", byte_pairs + "}\0#version: 0.2\na b\n"s,
          unigram, word_pieces, byte_fallback};
}

void tokenize(const std::string& bytes, const std::string& folder) {
  const data::Tokenizer tokenizer = load_tokenizer(bytes, folder);
  tokenizer.decode(
      tokenizer.encode({"Abc ab [UNK] é中", bytes.substr(bytes.size() * 7 / 8)}, {.max_length = 40})
          .ids);
}

void tokenize_with_settings(const std::string& bytes, const std::string& /*folder*/) {
  data::Tokenizer::from_json(R"({"model":{"vocab":{"a":0},"merges":[]}})",
                             parse_json_setting(bytes))
      .with_special_tokens({"<b>"})
      .encode({"a<b><e>"});
}

Seeds chat_templates() {
  return {
      "{%- set n = namespace(a=[], b=1.5) %}\n{% for m in messages[::-1] if m.role != 'x' -%}\n"
      "{% set n.a = n.a + [loop.index0 // 2] %}{{ m['content'].split(' ')[-1].strip('\\n') | trim "
      "}}"
      "{% if loop.last and not n.b is none %}{% break %}{% elif 1 in n.a %}é{% endif %}{% endfor "
      "%}",
      "{% macro f(x, y='\\u00e9') %}{{ x | tojson(indent=2) ~ y * 2 }}{% endmacro %}{# note #}"
      "{% set t %}{{ f({'a': (1, none)}) }}{% endset %}{{ t.replace('a', 'b') | indent }}"
      "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | sort | join }}"
      "{% for k, v in messages[0] | dictsort %}{{ range(3) | list }}{{ strftime_now('%Y') }}{% "
      "endfor %}"};
}

void render_template(const std::string& bytes, const std::string& /*folder*/) {
  static const jinja::Value messages = jinja::Value::from_setting(parse_json_setting(
      R"([{"role": "user", "content": "a é\n"}, {"role": "tool", "content": "", "n": [1, {}]}])"));
  jinja::Template(bytes).render({{"messages", messages}}, {});
}

Seeds conversations() {
  return {R"({"tools": "[{}]", "messages": [{"role": "user", "content": [{"text": "a"}]},
              {"role": "assistant", "tool_calls": [1], "weight": 1}]})",
          R"([{"conversations": [{"from": "human", "value": "a"}], "system": "b"},
              {"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]}])",
          "prompt,completion\n\"a, b\",c\n"};
}

Seeds recipes() {
  Seeds texts;
  const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  for (const recipe::RecipeEntry& known : catalogue.recipes) texts.push_back(known.yaml);
  std::erase_if(texts, [](const std::string& text) {
    return text.find("give data.train") != std::string::npos;
  });
  return texts;
}

void resolve(const std::string& bytes, const std::string& /*folder*/) {
  static const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  const Setting keys = recipe::resolve_recipe(catalogue, recipe::parse_yaml(bytes, "the recipe"));
  recipe::to_yaml(keys);
  for (const Setting& item : keys["scheduler"].list()) catalogue.schedulers.make(item);
  for (const Setting& item : keys["algorithms"].list()) catalogue.algorithms.make(item);
  if (!keys["memory_limit"].is_null()) keys["memory_limit"].bytes();
}

Seeds model_configs() {
  return {
      R"({"model_type":"llama","head_dim":8,"eos_token_id":[1,2],"rope_scaling":{"type":"llama3",)"
      R"("factor":8,"low_freq_factor":1,"high_freq_factor":4}})",
      R"({"model_type":"gemma3_text","num_hidden_layers":1,"layer_types":["full_attention"],)"
      R"("rope_parameters":{"full_attention":{"rope_type":"linear","factor":2,"rope_theta":9},)"
      R"("sliding_attention":{"rope_theta":5}}})"};
}

void read_model_config(const std::string& bytes, const std::string& /*folder*/) {
  static const std::vector<models::ModelFamily> families = models::builtin_families();
  const models::ModelFamily family = models::find_family(families, bytes);
  const Setting config = family.read_config(bytes);
  if (config.first_difference(family.complete(config)) != nullptr)
    throw std::logic_error("a config changed when it was completed again");
}

Seeds volumes() {
  std::string file(360, '\0');
  for (const auto& [offset, bytes] : {std::pair(0, "\x5C\x01"s),
                                      {40, "\3\0\2\0\2\0\2"s},
                                      {70, "\2\0\x08"s},
                                      {110, "\xB0\x43"s},
                                      {344, "n+1"s}})
    file.replace(offset, bytes.size(), bytes);
  return {file};
}

}  // namespace

std::vector<Parser> parsers() {
  using Text = const std::string&;
  return {
      {"safetensors",
       [] {
         return Seeds{
             encode_safetensors({{"a", eye(2)}, {"b", ones({3}, DType::boolean)}}, {{"k", "v"}})};
       },
       [](Text bytes, Text folder) {
         decode_safetensors(bytes);
         for (const auto& [name, values] : map_safetensors(as_file(folder + "/weights", bytes)))
           sum(values);
       }},
      {"checkpoint", checkpoints, resume},
      {"idx", [] { return Seeds{"\0\0\x08\2\0\0\0\2\0\0\0\2abcd"s, "\0\0\x0B\1\0\0\0\2abcd"s}; },
       [](Text bytes, Text folder) { data::read_idx(as_file(folder + "/idx", bytes)); }},
      {"nifti", volumes,
       [](Text bytes, Text folder) { data::read_nifti(as_file(folder + "/scan", bytes)); }},
      {"table", tables, encode_table},
      {"label_sets",
       [] {
         return Seeds{"x,label\n1,a|b\n2,\n3,\"['a', 'c']\"\n",
                      "{\"x\": 1, \"label\": [\"a\", 2]}\n"};
       },
       encode_label_sets},
      {"conll",
       [] { return Seeds{"-DOCSTART- O\n\n# id = 1\nAda\tB-PER\nL\tI-PER\n\t\n\"a\"\"b\"\to\n"}; },
       read_tagged},
      {"evaluation", assessments,
       [](const std::string& bytes, const std::string& /*folder*/) {
         detail::Assessment::from_json(bytes);
       }},
      {"ts", [] { return Seeds{"# x\n@classLabel true a b\n@data\n1,?,3:4,5,NaN:a\n1:2:b\n"}; },
       [](Text bytes, Text folder) { data::read_series(as_file(folder + "/series.ts", bytes)); }},
      {"long_table",
       [] { return Seeds{"id,time,x,label\n1,2024-01-01 10:00:00.5,,a\n1,2,3,\n2,1,4,b\n"}; },
       [](Text bytes, Text folder) { data::read_series(as_file(folder + "/series.csv", bytes)); }},
      {"einsum", [] { return Seeds{"...ij,jj->...i", "abc, Cc"}; },
       [](Text bytes, Text /*folder*/) { einsum(bytes, {ones({2, 1, 3}), ones({3, 3})}); }},
      {"tokenizer", tokenizers, tokenize},
      {"model_config", model_configs, read_model_config},
      {"tokenizer_settings",
       [] {
         return Seeds{
             R"({"eos_token":{"content":"<e>"},"split_special_tokens":false,"added_tokens_decoder":{"1":{"content":"<e>","special":true,"lstrip":true}}})"};
       },
       tokenize_with_settings},
      {"template", chat_templates, render_template},
      {"chat", conversations,
       [](Text bytes, Text folder) { data::read_conversations(as_file(folder + "/chat", bytes)); }},
      {"recipe", recipes, resolve},
      {"duration", [] { return Seeds{"3ep", "1e6tok", "0.25dur", "90 sec"}; },
       [](Text bytes, Text /*folder*/) {
         const Time time = Time::parse(bytes);
         if (Time::parse(to_string(time)) != time)
           throw std::logic_error("a time changed when printed");
       }},
  };
}

bool accepts(const Parser& parser, const std::string& bytes, const std::string& folder) {
  const Override one_thread(scope().threads, 1);
  static const Allocator capped;
  capped.set_limit(int64_t{256} << 20);
  const Override own(scope().allocator, capped);
  try {
    parser.parse(bytes, folder);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace stretto::testing
