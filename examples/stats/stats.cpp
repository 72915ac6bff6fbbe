// Prints the sum, mean or median of the numbers on the command line.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char** argv) {
    const std::string what = argc > 1 ? argv[1] : "";
    if (argc < 3 || (what != "sum" && what != "mean" && what != "median")) {
        std::cerr << "usage: stats sum|mean|median NUMBER...\n";
        return 2;
    }
    std::vector<double> numbers;
    for (int i = 2; i < argc; ++i) {
        char* end;
        numbers.push_back(std::strtod(argv[i], &end));
        if (end == argv[i] || *end) {
            std::cerr << "not a number: " << argv[i] << "\n";
            return 1;
        }
    }
    std::sort(numbers.begin(), numbers.end());
    const auto count = numbers.size();
    const double sum = std::accumulate(numbers.begin(), numbers.end(), 0.0);
    const double median = (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
    std::cout << (what == "sum" ? sum : what == "mean" ? sum / count : median) << "\n";
}
