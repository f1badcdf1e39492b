// generate VOCABULARY_FOLDER QUESTION [MOST_TOKENS]: prints SmolLM2's answer, always taking the likeliest token.
#include <algorithm>
#include <iostream>
#include <numeric>

#include <smollm2.hpp>

#include "tokenizer.hpp"

using tokens = std::vector<std::int64_t>;

// Remembers the text so far: its keys and values are in the model's context.
class conversation {
  public:
    // Adds tokens, and returns the likeliest one to follow.
    std::int64_t add(const tokens &ids) {
        const auto count = static_cast<std::int64_t>(ids.size());
        tokens positions(ids.size());
        std::iota(positions.begin(), positions.end(), static_cast<std::int64_t>(mask_.size()));
        mask_.resize(mask_.size() + ids.size(), 1);

        smollm2_model::inputs inputs;
        inputs[SMOLLM2_INPUT_INPUT_IDS] = aotc::view(ids, {1, count});
        inputs[SMOLLM2_INPUT_ATTENTION_MASK] = aotc::view(mask_, {1, static_cast<std::int64_t>(mask_.size())});
        inputs[SMOLLM2_INPUT_POSITION_IDS] = aotc::view(positions, {1, count});
        const aotc_tensor logits = model_.run(inputs)[SMOLLM2_OUTPUT_LOGITS];

        const float *end = aotc::elements<float>(logits).end(), *last_row = end - logits.shape[2];
        return std::max_element(last_row, end) - last_row;
    }

  private:
    smollm2_model model_;
    tokens mask_;
};

static tokens chat_prompt(const tokenizer &words, const std::string &question) {
    tokens ids{words.id("<|im_start|>")};
    words.encode("user\n" + question, ids);
    ids.push_back(words.id("<|im_end|>"));
    words.encode("\n", ids);
    ids.push_back(words.id("<|im_start|>"));
    words.encode("assistant\n", ids);
    return ids;
}

int main(int count, char **arguments) try {
    if (count != 3 && count != 4) throw std::runtime_error("usage: generate FOLDER QUESTION [MOST_TOKENS]");
    const tokenizer words(arguments[1]);
    conversation chat;
    tokens next = chat_prompt(words, arguments[2]);
    for (int left = count == 4 ? std::stoi(arguments[3]) : 200; left > 0; left--) {
        next = {chat.add(next)};
        if (next[0] == words.id("<|im_end|>")) break;
        std::cout << words.text(next[0]) << std::flush;
    }
    std::cout << '\n';
    return 0;
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
