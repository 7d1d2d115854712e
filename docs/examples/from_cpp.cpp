// From C++: a model in a smart pointer, trained on the fields of structs where they lie.
#include <iostream>
#include <memory>
#include <vector>

#include <purelin.h>

struct Reading {
    int sensor;
    float volts;
    double celsius;
};

using Model = std::unique_ptr<purelin_model, decltype(&purelin_model_free)>;

int main()
{
    const std::vector<Reading> readings{{7, 0.5F, 0}, {7, 0.75F, 25}, {7, 1.5F, 100}};
    purelin_data data{};
    data.x = {&readings[0].volts, PURELIN_F32, readings.size(), 1, sizeof(Reading), 0};
    data.y = {&readings[0].celsius, PURELIN_F64, readings.size(), 1, sizeof(Reading), 0};

    purelin_model *trained = nullptr;
    purelin_error error;
    if (purelin_fit(&data, nullptr, &trained, &error) != PURELIN_OK) {
        std::cerr << error.message << '\n';
        return 1;
    }
    const Model model(trained, purelin_model_free);
    const purelin_report &report = *purelin_model_report(model.get());
    std::cout << report.weights[0] << " degrees a volt, from " << report.bias[0] << '\n';
}
