"""The works that the Methods paragraph can cite."""

REFERENCES = {
    "Berrett et al., 2020": "Berrett TB, Wang Y, Barber RF, Samworth RJ (2020). The conditional "
    "permutation test for independence while controlling for confounders. Journal of the Royal "
    "Statistical Society, Series B 82(1), 175–197. "
    "https://doi.org/10.1111/rssb.12340",
    "Finn et al., 2015": "Finn ES, Shen X, Scheinost D, Rosenberg MD, Huang J, Chun MM, "
    "Papademetris X, Constable RT (2015). Functional connectome fingerprinting: identifying "
    "individuals using patterns of brain connectivity. Nature Neuroscience 18, 1664–1671. "
    "https://doi.org/10.1038/nn.4135",
    "Freedman and Lane, 1983": "Freedman D, Lane D (1983). A nonstochastic interpretation of "
    "reported significance levels. Journal of Business & Economic Statistics 1(4), 292–298. "
    "https://doi.org/10.1080/07350015.1983.10509354",
    "Haufe et al., 2014": "Haufe S, Meinecke F, Görgen K, Dähne S, Haynes JD, Blankertz B, "
    "Bießmann F (2014). On the interpretation of weight vectors of linear models in multivariate "
    "neuroimaging. NeuroImage 87, 96–110. https://doi.org/10.1016/j.neuroimage.2013.10.067",
    "Johnson et al., 2007": "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in "
    "microarray expression data using empirical Bayes methods. Biostatistics 8(1), 118–127. "
    "https://doi.org/10.1093/biostatistics/kxj037",
    "Mammen, 1993": "Mammen E (1993). Bootstrap and wild bootstrap for high dimensional linear "
    "models. The Annals of Statistics 21(1), 255–285. "
    "https://doi.org/10.1214/aos/1176349025",
    "Nichols and Holmes, 2002": "Nichols TE, Holmes AP (2002). Nonparametric permutation tests "
    "for functional neuroimaging: a primer with examples. Human Brain Mapping 15(1), 1–25. "
    "https://doi.org/10.1002/hbm.1058",
    "Nogueira et al., 2018": "Nogueira S, Sechidis K, Brown G (2018). On the stability of feature "
    "selection algorithms. Journal of Machine Learning Research 18(174), 1–54. "
    "https://jmlr.org/papers/v18/17-514.html",  # this journal has no DOIs
    "Shen et al., 2017": "Shen X, Finn ES, Scheinost D, Rosenberg MD, Chun MM, Papademetris X, "
    "Constable RT (2017). Using connectome-based predictive modeling to predict individual "
    "behavior from brain connectivity. Nature Protocols 12, 506–518. "
    "https://doi.org/10.1038/nprot.2016.178",
    "Smith and Nichols, 2009": "Smith SM, Nichols TE (2009). Threshold-free cluster enhancement: "
    "addressing problems of smoothing, threshold dependence and localisation in cluster "
    "inference. NeuroImage 44(1), 83–98. "
    "https://doi.org/10.1016/j.neuroimage.2008.03.061",
    "Winkler et al., 2014": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). "
    "Permutation inference for the general linear model. NeuroImage 92, 381–397. "
    "https://doi.org/10.1016/j.neuroimage.2014.01.060",
    "Zalesky et al., 2010": "Zalesky A, Fornito A, Bullmore ET (2010). Network-based statistic: "
    "identifying differences in brain networks. NeuroImage 53(4), 1197–1207. "
    "https://doi.org/10.1016/j.neuroimage.2010.06.041",
}


def reference_list(text: str) -> list[str]:
    """The full references of the works that a text cites, by first author."""
    return [reference for citation, reference in REFERENCES.items() if citation in text]
