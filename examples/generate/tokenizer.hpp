// Byte-level byte pair encoding, from the vocab.json and merges.txt that GPT-2 and its successors come with.
#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <regex>
#include <stdexcept>
#include <string>
#include <vector>

class tokenizer {
  public:
    explicit tokenizer(const std::string &folder) {
        // The files write each byte as a visible character: itself, or else one from U+0100 on.
        for (int byte = 0, spare = 256; byte < 256; byte++) {
            bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
            bytes_[visible ? byte : spare++] = static_cast<char>(byte);
        }
        read_vocabulary(open(folder + "/vocab.json"));
        read_merges(open(folder + "/merges.txt"));
    }

    std::int64_t id(const std::string &token) const { return ids_.at(token); }
    const std::string &text(std::int64_t id) const { return texts_.at(id); }

    void encode(const std::string &text, std::vector<std::int64_t> &ids) const {
        static const std::regex word(R"('([stmd]|re|ve|ll)| ?[^\x01-@\[-`{-\x7f]+|[0-9]| ?[!-/:-@\[-`{-~]+)"
                                     R"(|\s+(?![^\s0-9])|\s+|.)");
        for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match)
            for (const std::string &piece : pieces(match->str()))
                if (auto known = ids_.find(piece); known != ids_.end()) ids.push_back(known->second);
    }

  private:
    static std::ifstream open(const std::string &path) {
        std::ifstream file(path, std::ios::binary);
        if (!file) throw std::runtime_error(path + " cannot be read");
        return file;
    }

    // From UTF-8, in which those characters take one byte or two.
    std::string unspell(const std::string &spelled) const {
        std::string text;
        for (std::size_t i = 0; i < spelled.size(); i++) {
            int code = static_cast<unsigned char>(spelled[i]);
            if (code > 127) code = (code & 31) << 6 | (spelled[++i] & 63);
            text += bytes_.at(code);
        }
        return text;
    }

    // {"token": id, ...}, in which only quotes and backslashes are escaped.
    void read_vocabulary(std::ifstream file) {
        for (char mark; file >> mark && mark != '}' && file >> mark;) {
            std::string spelled;
            while (file.get(mark) && mark != '"') spelled += mark == '\\' ? static_cast<char>(file.get()) : mark;
            std::int64_t id = 0;
            file >> mark >> id;
            ids_[texts_[id] = unspell(spelled)] = id;
        }
    }

    void read_merges(std::ifstream file) {
        std::string left, right;
        std::getline(file, left); // the format's version
        while (file >> left >> right) ranks_.emplace(std::pair(unspell(left), unspell(right)), ranks_.size());
    }

    // Starts from single bytes, and keeps merging the neighbours that come first in merges.txt.
    std::vector<std::string> pieces(const std::string &word) const {
        std::vector<std::string> parts;
        for (char byte : word) parts.emplace_back(1, byte);
        for (;;) {
            std::size_t best = 0, best_rank = ranks_.size();
            for (std::size_t i = 1; i < parts.size(); i++) {
                auto merge = ranks_.find({parts[i - 1], parts[i]});
                if (merge != ranks_.end() && merge->second < best_rank) best = i, best_rank = merge->second;
            }
            if (!best) return parts;
            parts[best - 1] += parts[best];
            parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(best));
        }
    }

    std::map<int, char> bytes_;
    std::map<std::string, std::int64_t> ids_;
    std::map<std::int64_t, std::string> texts_;
    std::map<std::pair<std::string, std::string>, std::size_t> ranks_;
};
