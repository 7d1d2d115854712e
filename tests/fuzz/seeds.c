/* Writes each target's seed inputs into the directory of its name. */
#include "fuzz.h"
#include "jobs.h"

static const char *const TABLES[] = {
    "y,a,b\n1,2,3\n2,-3.5e2,\n4,NA,1\n7,5,6\n",
    "\xef\xbb\xbfy;\"a;\"\"b\";c\r\n1,5;north;1.234,5\r\n2;\"so\nuth\";3\r\n3;east;4\r\n",
    "Title\n\n# comment\ny\tx\tday\n(kg)\t(m)\t\n1\t2\t2020-01-01\n3\t4\t2020-01-02\n4\t6\tTotal\n",
    "  1   2.5  3\n  4   inf  6\n  7   8    9007199254740993\n",
    "sep=|\n|y|x\n0|true|$5\n1|false|12%\n"};
static const char *const SPARSE_TABLES[] = {"+1 1:0.5 3:1\n-1 2:-3e2 12:7\n+1\n",
                                            ("\xef\xbb\xbf# \"comment\r\n2.5 qid:1 3:1 0:NA # "
                                             "9:9\r\n\r\n1\tqid:2\t000000004:9007199254740993"),
                                            "1,2 1:1\n 2:1 2:2\n"};
static const char *const LISTS[] = {"a,b", "1-3", "a:c", "a*", "\"x,y\",2", "-1", "2-", "\xc3\x89"};
static const char *const TYPES[] = {"<f8", ">f4", "<f2", "<i8", "|u1", "|b1"};

static FILE *create_seed(const char *target, size_t index)
{
    char path[64];
    snprintf(path, sizeof path, "%s/seed-%zu", target, index);
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    return file;
}

/* Six items, and the byte that selects the options. */
static void write_array(size_t index)
{
    enum { HEADER = 118 };
    char header[HEADER];
    snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': %s, 'shape': (3, 2), }",
             TYPES[index], index % 2 ? "True" : "False");
    FILE *file = create_seed("npy", index);
    fprintf(file, "\x93NUMPY\1%c%c%c%-*s\n", 0, HEADER, 0, HEADER - 1, header);
    for (int i = 0; i <= 6 * (TYPES[index][2] - '0'); i++)
        fputc(i % 3 == 1, file);
    fclose(file);
}

static void write_texts(void)
{
    for (size_t i = 0; i < sizeof TABLES / sizeof *TABLES; i++) {
        FILE *file = create_seed("csv", i);
        fprintf(file, "%s%c", TABLES[i], 0);
        fclose(file);
    }
    for (size_t i = 0; i < sizeof SPARSE_TABLES / sizeof *SPARSE_TABLES; i++) {
        FILE *file = create_seed("svmlight", i);
        fprintf(file, "%s%c", SPARSE_TABLES[i], 0);
        fclose(file);
    }
    for (size_t i = 0; i < sizeof LISTS / sizeof *LISTS; i++) {
        FILE *file = create_seed("columns", i);
        fprintf(file, "%s\na\nb\nc\nx,y\nab\n2\n\xc3\xa9", LISTS[i]);
        fclose(file);
    }
}

int main(void)
{
    write_texts();
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++)
        write_array(i);
    for (size_t i = 0; get_job(i); i++) {
        const job *work = get_job(i);
        if (work->large)
            continue;
        char path[64];
        purelin_model *model = nullptr;
        purelin_summary *summary = nullptr;
        snprintf(path, sizeof path, "model/%s", work->name);
        REQUIRE(!purelin_fit(&work->data, &work->options, &model, nullptr));
        REQUIRE(!purelin_model_save(model, path, nullptr));
        snprintf(path, sizeof path, "summary/%s", work->name);
        REQUIRE(!purelin_summary_new(&summary, nullptr));
        REQUIRE(!purelin_summary_add(summary, &work->data, nullptr, nullptr));
        REQUIRE(i % 2 || !purelin_summary_seal(summary, work->name, nullptr));
        REQUIRE(!purelin_summary_save(summary, path, nullptr));
        purelin_summary_free(summary);
        purelin_model_free(model);
    }
    return 0;
}
